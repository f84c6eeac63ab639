//! Tasks, which is what CNS answers every change with.

use std::{collections::BTreeMap, time::Duration};

use hawser_provider::{Call, Effect, Error};
use hawser_provider_common::http::unanswered;
use tokio::time::{Instant, sleep};

use super::{
    VCenter,
    fault::Fault,
    methods::{Method, Service},
    properties::{Object, Query, Start},
    xml::{Element, Ref, Xml},
};

const QUERY_POLL: Duration = Duration::from_millis(100);
const QUERY_DEADLINE: Duration = Duration::from_mins(1);

pub(crate) struct RecentTask {
    pub(crate) id: String,
    pub(crate) is_running: bool,
    /// Such as `com.vmware.cns.tasks.createvolume`.
    pub(crate) description: String,
    /// It may hold the operation ID of the request.
    pub(crate) activation: String,
    pub(crate) entity: Option<Ref>,
}

#[derive(Clone)]
pub(crate) enum Outcome {
    Running,
    Succeeded,
    Failed(Error),
    Unknown(Error),
}

impl VCenter {
    /// Returns the task's ID.
    pub(crate) async fn start(
        &self,
        call: Call<'_>,
        method: &Method,
        mark: &str,
        arguments: Xml,
    ) -> Result<String, Error> {
        let arguments = &arguments;
        let sending = self.in_session(call, |login| async move {
            login.wire.send(call, method, Some(mark), arguments.clone()).await
        });
        let task = sending.await?.0.text("returnval").filter(|id| is_object_id(id)).map(Into::into);
        task.ok_or_else(|| unanswered(self.host(), Effect::Change, "it names no task"))
    }

    /// All that are queued or running, whoever began them, and those that have just ended.
    pub(crate) async fn recent_tasks(&self, call: Call<'_>) -> Result<Vec<RecentTask>, Error> {
        let wanted =
            &[("Task", &["info.state", "info.descriptionId", "info.activationId", "info.entity"][..])];
        let from = Start::Session(|login| &login.tasks, "recentTask");
        let task = |task: Object| {
            Some(RecentTask {
                is_running: !matches!(task.text("info.state"), Some("success" | "error")),
                description: task.text("info.descriptionId").unwrap_or_default().to_ascii_lowercase(),
                activation: task.text("info.activationId").unwrap_or_default().into(),
                entity: task.link("info.entity"),
                id: task.reference.id,
            })
        };
        self.collect(call, Query { service: Service::Vim, wanted, from }, task).await
    }

    /// A task that vCenter has forgotten is left out.
    pub(crate) async fn outcomes(
        &self,
        call: Call<'_>,
        ids: &[&str],
    ) -> Result<BTreeMap<String, Outcome>, Error> {
        let tasks = Vec::from_iter(ids.iter().map(|id| Ref::new("Task", id)));
        let outcome = |task: Object| Some((task.reference.id.clone(), self.outcome(&task)));
        Ok(self.collect(call, info_of(&tasks), outcome).await?.into_iter().collect())
    }

    /// Waits for the task that a query was answered with.
    pub(super) async fn result_of(&self, call: Call<'_>, reply: &Element) -> Result<Element, Error> {
        let id = reply.text("returnval").filter(|id| is_object_id(id));
        let task = [Ref::new("Task", id.ok_or_else(|| self.garbled("it names no task"))?)];
        let progress = |task: Object| {
            Some((self.outcome(&task), task.get("info").and_then(|info| info.at("result")).cloned()))
        };
        let started = Instant::now();
        while started.elapsed() < QUERY_DEADLINE {
            match self.collect(call, info_of(&task), progress).await?.pop() {
                Some((Outcome::Running, _)) => sleep(QUERY_POLL.max(started.elapsed() / 4)).await,
                Some((Outcome::Succeeded, Some(result))) => return Ok(result),
                Some((Outcome::Failed(error) | Outcome::Unknown(error), _)) => return Err(error),
                _ => return Err(self.garbled("a query has no result")),
            }
        }
        Err(Error::unavailable(format!("a query of vCenter {} took over {QUERY_DEADLINE:?}", self.host())))
    }

    fn outcome(&self, task: &Object) -> Outcome {
        let Some(info) = task.get("info") else {
            let fault = task.fault.as_ref().map(|fault| fault.error("reading a task"));
            return Outcome::Unknown(fault.unwrap_or_else(|| self.garbled("a task has no info")));
        };
        // A task that succeeds can still hold a fault for its one volume.
        let fault = info.at("error").or(info.at("result/volumeResults/fault")).map(Fault::localized);
        match (info.text("state"), fault) {
            (Some("queued" | "running"), _) => Outcome::Running,
            (_, Some(fault)) if fault.kind() == "CnsAlreadyRegisteredFault" => Outcome::Succeeded,
            (Some("success" | "error"), Some(fault)) => Outcome::Failed(fault.error("vCenter's task")),
            (Some("success"), None) => Outcome::Succeeded,
            _ => Outcome::Unknown(self.garbled("the state of a task cannot be read")),
        }
    }
}

fn info_of(tasks: &[Ref]) -> Query<'_> {
    Query { service: Service::VimForCns, wanted: &[("Task", &["info"])], from: Start::These(tasks) }
}

/// Such as `task-12` or `vm-7`.
pub(crate) fn is_object_id(text: &str) -> bool {
    (1..=128).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte))
}
