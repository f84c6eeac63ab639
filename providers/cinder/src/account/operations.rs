//! OpenStack gives no handle on work in progress. So an operation says what was asked, and its state is worked
//! out from what the resources show.

use std::time::{Duration, SystemTime};

use futures::future::join_all;
use hawser_provider::{Call, DiskState, Error, ErrorClass, Operation, OperationState, Reply};
use serde::{Deserialize, Serialize};

use super::{Project, attach::require_released, disks::state_of, stuck};
use crate::{
    api::{
        Found,
        records::{Server, Volume},
    },
    ids::Uuid,
};

/// Nova can lose an attach or a detach without a trace. One that is this old counts as failed, and is reported.
const STUCK_AFTER: Duration = Duration::from_mins(5);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Work {
    Create(Uuid),
    /// To this many GiB.
    Extend(Uuid, u32),
    Delete(Uuid),
    Attach(Link),
    Detach(Link),
    DeleteSnapshot(Uuid),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Link {
    pub(super) server: Uuid,
    pub(super) volume: Uuid,
    /// In seconds since 1970.
    since: u64,
}

impl Link {
    pub(super) fn now(server: Uuid, volume: Uuid) -> Self {
        Self { server, volume, since: seconds_now() }
    }

    fn running_unless_overdue(&self, why: impl FnOnce() -> Error) -> OperationState {
        if seconds_now().abs_diff(self.since) < STUCK_AFTER.as_secs() {
            OperationState::Running
        } else {
            OperationState::Failed(why())
        }
    }

    fn given_up(&self, what: &str) -> OperationState {
        let Self { server, volume, .. } = self;
        let error =
            Error::unavailable(format!("Nova accepted the {what} of volume {volume}, and then gave it up"));
        OperationState::Failed(
            error
                .advise(format!("Hawser retries. `openstack server event list {server}` shows the attempts")),
        )
    }

    fn attach_state(&self, in_nova: bool, volume: Option<&Volume>) -> OperationState {
        match volume {
            Some(volume) if in_nova && volume.is_attached_to(&self.server) => OperationState::Done,
            Some(volume) if volume.awaits_nova() && in_nova => {
                self.running_unless_overdue(|| stuck::unfinished(volume, &self.server))
            }
            _ if in_nova => self.running_unless_overdue(|| stuck::only_in_nova(&self.volume, &self.server)),
            _ => self.given_up("attach"),
        }
    }

    fn detach_state(&self, in_nova: bool, volume: Option<&Volume>) -> OperationState {
        match volume {
            _ if !in_nova => {
                let released = volume.map_or(Ok(()), |volume| require_released(volume, &self.server));
                released.map_or_else(OperationState::Failed, |()| OperationState::Done)
            }
            Some(volume) if volume.awaits_nova() => {
                self.running_unless_overdue(|| stuck::unfinished(volume, &self.server))
            }
            // Nova has rolled it back, as when the guest does not release the disk.
            Some(volume) if volume.is_attached_to(&self.server) => self.given_up("detach"),
            _ => self.running_unless_overdue(|| stuck::only_in_nova(&self.volume, &self.server)),
        }
    }
}

fn seconds_now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl Work {
    pub(super) fn operation(&self) -> Operation {
        Operation::new(serde_json::json!(self).to_string())
    }

    pub(super) fn pending(&self) -> Reply {
        Reply::Pending(self.operation())
    }

    fn server(&self) -> Option<Uuid> {
        match self {
            Self::Attach(link) | Self::Detach(link) => Some(link.server.clone()),
            _ => None,
        }
    }

    fn volume(&self) -> Option<Uuid> {
        match self {
            Self::Create(id) | Self::Extend(id, _) | Self::Delete(id) => Some(id.clone()),
            Self::Attach(link) | Self::Detach(link) => Some(link.volume.clone()),
            Self::DeleteSnapshot(_) => None,
        }
    }
}

impl Project {
    /// Nova is read first, as before a detach.
    pub(super) async fn follow(&self, call: Call<'_>, operations: &[Operation]) -> Vec<OperationState> {
        let works =
            Vec::from_iter(operations.iter().map(|operation| serde_json::from_str(operation.as_str()).ok()));
        let (servers, volumes) = (
            works.iter().flatten().filter_map(Work::server).collect(),
            works.iter().flatten().filter_map(Work::volume).collect(),
        );
        let servers = self.api.servers(call, servers).await;
        let volumes = self.volumes(call, volumes).await;
        let states =
            Vec::from_iter(works.iter().map(|work| self.state(call, work.as_ref(), &servers, &volumes)));
        join_all(states)
            .await
            .into_iter()
            .map(|state| state.unwrap_or_else(OperationState::Unknown))
            .collect()
    }

    async fn state(
        &self,
        call: Call<'_>,
        work: Option<&Work>,
        servers: &Found<Server>,
        volumes: &Found<Volume>,
    ) -> Result<OperationState, Error> {
        use OperationState::{Done, Failed, Running};

        // One that has been edited stands for nothing, and the reads that follow tell what is so.
        let Some(work) = work else { return Ok(Done) };
        let in_nova = |link: &Link| {
            servers.get(&link.server).map(|server| server.is_some_and(|server| server.has(&link.volume)))
        };
        Ok(match work {
            Work::Attach(link) => link.attach_state(in_nova(link)?, volumes.get(&link.volume)?),
            Work::Detach(link) => link.detach_state(in_nova(link)?, volumes.get(&link.volume)?),
            Work::Create(id) => match volumes.get(id)?.map(state_of) {
                Some(DiskState::Creating) => Running,
                Some(DiskState::Failed) => Failed(creation_failure(self.reason(call, id).await)),
                _ => Done,
            },
            Work::Extend(id, gib) => match volumes.get(id)? {
                Some(volume) if volume.status == "extending" => Running,
                Some(volume) if volume.size < *gib => Failed(self.resize_failure(call, volume).await),
                _ => Done,
            },
            Work::Delete(id) => match volumes.get(id)? {
                Some(volume) if volume.status == "deleting" => Running,
                Some(volume) if volume.status == "error_deleting" => Failed(stuck::in_status(volume)),
                Some(_) => Failed(kept("volume", id)),
                None => Done,
            },
            Work::DeleteSnapshot(id) => match self.copy(call, id).await? {
                Some(copy) if copy.record.status == "deleting" => Running,
                Some(_) => Failed(kept("snapshot", id)),
                None => Done,
            },
        })
    }

    async fn resize_failure(&self, call: Call<'_>, volume: &Volume) -> Error {
        let reason = self.reason(call, &volume.id).await;
        let error = Error::unavailable(format!(
            "Cinder could not extend the volume: {}",
            reason.as_deref().unwrap_or(NO_REASON)
        ));
        Error {
            advice: stuck::in_status(volume).advice.filter(|_| volume.status == "error_extending"),
            ..error
        }
    }
}

pub(super) const NO_REASON: &str = "it gives no reason";

/// It leaves out the volume's ID, so that the events of all attempts merge.
fn creation_failure(reason: Option<String>) -> Error {
    let reason = reason.as_deref().unwrap_or(NO_REASON);
    let cause = format!("Cinder put the new volume in status error: {reason}");
    if reason.contains("available weighted backend") {
        let advice = "No storage in that zone has room for this volume type, or suits the claim's affinity. Hawser retries";
        return Error::new(ErrorClass::OutOfCapacity, cause).advise(advice);
    }
    Error::unavailable(cause).advise("Hawser has deleted it, and tries again")
}

fn kept(what: &str, id: &Uuid) -> Error {
    Error::new(
        ErrorClass::Conflict,
        format!("Cinder accepted the deletion of {what} {id}, but could not carry it out"),
    )
    .advise("Hawser retries. Some storage, such as Ceph, keeps it while volumes that were made from it exist")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{SERVER, VOLUME};

    fn link(age: Duration) -> Link {
        let (server, volume) = (Uuid::server(SERVER).unwrap(), Uuid::volume(VOLUME).unwrap());
        Link { server, volume, since: seconds_now() - age.as_secs() }
    }

    fn volume(status: &str, is_attached: bool) -> Volume {
        let attachments = Vec::from_iter(is_attached.then(|| json!({"server_id": SERVER})));
        Volume::deserialize(json!({"id": VOLUME, "status": status, "size": 1, "attachments": attachments}))
            .unwrap()
    }

    fn summary(state: OperationState) -> String {
        match state {
            OperationState::Failed(error) => error.cause,
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn c29_a_detach_is_done_only_when_both_services_say_so() {
        for (in_nova, status, is_attached, fresh, overdue) in [
            (false, "available", false, "Done", "Done"),
            (true, "detaching", true, "Running", "is detaching in Cinder"),
            (true, "available", false, "Running", "Nova still has volume"),
            (true, "in-use", true, "gave it up", "gave it up"),
            (false, "in-use", true, "Nova does not have it", "Nova does not have it"),
            (false, "reserved", false, "is reserved in Cinder", "is reserved in Cinder"),
        ] {
            for (age, expected) in [(Duration::ZERO, fresh), (STUCK_AFTER, overdue)] {
                let state = summary(link(age).detach_state(in_nova, Some(&volume(status, is_attached))));
                assert!(state.contains(expected), "{in_nova} {status}: {state}");
            }
        }
    }

    #[test]
    fn an_attach_is_done_only_when_both_services_say_so() {
        for (in_nova, status, is_attached, age, expected) in [
            (true, "in-use", true, STUCK_AFTER, "Done"),
            (true, "attaching", false, Duration::ZERO, "Running"),
            (true, "attaching", false, STUCK_AFTER, "is attaching in Cinder"),
            (false, "in-use", true, Duration::ZERO, "gave it up"),
        ] {
            let state = summary(link(age).attach_state(in_nova, Some(&volume(status, is_attached))));
            assert!(state.contains(expected), "{in_nova} {status}: {state}");
        }
    }
}
