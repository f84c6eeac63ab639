//! Work that Azure has started. An [`Operation`] is its status URL, with the VM that it changes as the fragment.
//! A disk does not name an update that was started earlier, so the disk's own ID stands for that.

use hawser_provider::{Action, Call, Error, ErrorClass, MachineId, Operation, OperationState, Reply, Scope};
use serde::Deserialize;
use url::Url;

use super::{Arm, actions, disk_record::DiskRecord};
use crate::{
    ids::DiskPath,
    manager::{
        Answer, Request,
        errors::{Failure, Fault},
    },
};

#[derive(Deserialize)]
struct Outcome {
    status: String,
    error: Option<Fault>,
}

impl Arm {
    /// Sends a change of a disk or snapshot, or of `machine`.
    pub(super) async fn change(
        &self,
        call: Call<'_>,
        action: &Action,
        machine: Option<&MachineId>,
        request: impl Future<Output = Result<Answer, Failure>> + Send,
    ) -> Result<Reply, Error> {
        let attempt = async { request.await.map_err(|failure| failure.into_error(action)) };
        let answer = call.send(action, Box::pin(attempt)).await?;
        let Some(link) = answer.operation else {
            return Ok(if answer.status == 204 { Reply::AlreadySo } else { Reply::Accepted });
        };
        let mut url = self.status_url(&link).map_err(|error| {
            Error::unavailable(format!("{} was accepted, but {error}", action.name)).uncertain()
        })?;
        url.set_fragment(machine.map(MachineId::as_str));
        Ok(Reply::Pending(Operation::new(url.as_str())))
    }

    /// Sends a deletion. What is gone already is [`Reply::AlreadySo`].
    pub(super) async fn remove(
        &self,
        call: Call<'_>,
        action: &Action,
        request: impl Future<Output = Result<Answer, Failure>> + Send,
    ) -> Result<Reply, Error> {
        let request = async {
            match request.await {
                // Azure answers 204 for a missing resource, but 404 when its group is missing too.
                Err(failure) if failure.is_not_found() => {
                    Ok(Answer { status: 204, operation: None, body: Default::default() })
                }
                answer => answer,
            }
        };
        self.change(call, action, None, request).await
    }

    pub(super) async fn state_of(&self, call: Call<'_>, operation: &Operation) -> OperationState {
        if DiskPath::parse(operation.as_str()).is_ok() {
            return match self.get::<DiskRecord>(call, operation.as_str()).await {
                Ok(Some(disk)) if disk.is("Updating") => OperationState::Running,
                Ok(_) => OperationState::Done,
                Err(error) => OperationState::Unknown(error),
            };
        }
        let mut url = match self.status_url(operation.as_str()) {
            Ok(url) => url,
            Err(error) => return OperationState::Failed(error.uncertain()),
        };
        let machine = url.fragment().map(str::to_owned);
        url.set_fragment(None);
        let call = machine.as_deref().map_or(call, |machine| call.on(machine, actions::POLLS_OF_A_VM));
        // One VM's long operation must not hold up the answers for the others. It is asked about next time.
        if call.is_spent() {
            return OperationState::Running;
        }
        match self.wire.fetch(call, &actions::GET_OPERATION, Request::get(url)).await {
            Ok(Some(outcome)) => judge(outcome),
            Ok(None) => OperationState::Done,
            Err(error) => OperationState::Unknown(error),
        }
    }

    /// A stored link may have been edited, and must not make the controller read anything else.
    fn status_url(&self, link: &str) -> Result<Url, Error> {
        let is_status = |url: &Url| {
            let path = url.path().to_lowercase();
            matches!(
                path.split('/').collect::<Vec<_>>()[..],
                ["", "subscriptions", _, "providers", "microsoft.compute", "locations", _, kind, _]
                    if kind.ends_with("operations")
            )
        };
        Url::parse(link).ok().filter(|url| self.wire.serves(url) && is_status(url)).ok_or_else(|| {
            Error::invalid(format!("the operation's link is not to an operation at {}", self.config.endpoint))
        })
    }
}

fn judge(Outcome { status, error }: Outcome) -> OperationState {
    match status.to_lowercase().as_str() {
        "succeeded" => OperationState::Done,
        "failed" => {
            let error = error.unwrap_or_default().error(None);
            let scope = sole_disk_in(&error.cause);
            OperationState::Failed(error.only(scope))
        }
        // The operation that took its place may carry its changes on.
        "canceled" | "cancelled" => {
            let cause = format!("Azure canceled the operation: {}", error.unwrap_or_default().error(None));
            OperationState::Failed(Error::new(ErrorClass::Conflict, cause).uncertain())
        }
        _ => OperationState::Running,
    }
}

fn sole_disk_in(message: &str) -> Scope {
    let words = message.split([' ', '\'', '"', ',']).map(|word| word.trim_end_matches(['.', ':']));
    let mut disks = words.filter_map(|word| Some(DiskPath::parse(word).ok()?.id()));
    let first = disks.next();
    first.filter(|first| disks.all(|other| other == *first)).map_or(Scope::Request, Scope::Disk)
}
