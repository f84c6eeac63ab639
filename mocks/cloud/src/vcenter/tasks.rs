//! Tasks. Each takes effect, or fails, when it ends.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::cns::Work;
use super::front::Request;
use super::inventory::{ROOT, link, no_property, string};
use super::soap::{Error, Result, nest, reference, text, typed};
use super::world::World;

const REMEMBERED_FOR: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(super) struct Tasks {
    all: Vec<Task>,
    /// Tasks of these methods do not end.
    pub(super) stalled: BTreeSet<String>,
    /// The fault of the next task of a method.
    pub(super) doomed: BTreeMap<String, Error>,
}

pub(super) struct Task {
    pub(super) id: String,
    method: String,
    activation: String,
    work: Work,
    doom: Option<Error>,
    ends_at: Duration,
    /// Its `result` element.
    result: Option<String>,
}

impl World {
    pub(super) fn submit(&mut self, request: &Request, work: Work) -> String {
        let (id, method) = (format!("task-{}", self.tasks.all.len() + 1), request.body.name.clone());
        let own = format!("{:08x}", self.serial());
        let echoed = request.operation_id.as_ref().filter(|_| self.config.echoes_operation_ids);
        let activation = echoed.map(|given| format!("{given}-{own}")).unwrap_or(own);
        let (doom, ends_at) = (self.tasks.doomed.remove(&method), self.now + self.config.delays.task);
        self.tasks.all.push(Task { id: id.clone(), method, activation, work, doom, ends_at, result: None });
        reference("returnval", "Task", &id)
    }

    pub(super) fn advance(&mut self, now: Duration) {
        self.now = self.now.max(now);
        for index in 0..self.tasks.all.len() {
            let task = &self.tasks.all[index];
            if task.result.is_none() && task.ends_at <= now && !self.tasks.stalled.contains(&task.method) {
                let (work, doom) = (task.work.clone(), task.doom.clone());
                let result = self.finish(&work, doom);
                let task = &mut self.tasks.all[index];
                (task.result, task.ends_at) = (Some(result), now);
            }
        }
    }

    pub(super) fn recent_tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.all.iter().filter(|task| task.result.is_none() || self.now < task.ends_at + REMEMBERED_FOR)
    }

    pub(super) fn task_property(&self, id: &str, path: &str) -> Result<Option<String>> {
        let task =
            self.recent_tasks().find(|task| task.id == id).ok_or_else(|| Error::no_object("Task", id))?;
        // CNS puts a volume's fault in the result of a task that succeeds.
        let state = if task.result.is_some() { "success" } else { "running" };
        let description =
            format!("com.vmware.cns.tasks.{}", task.method.trim_start_matches("Cns").to_lowercase());
        let (kind, entity) = match &task.work {
            Work::Attach { vm, .. } | Work::Detach { vm, .. } => ("VirtualMachine", vm.as_str()),
            _ => ("Folder", ROOT),
        };
        Ok(Some(match path {
            "info.state" => typed("val", "TaskInfoState", state),
            "info.descriptionId" => string(&description),
            "info.activationId" => string(&task.activation),
            "info.entity" => link(kind, entity),
            "info" => {
                let fields = [
                    text("key", id),
                    reference("task", "Task", id),
                    text("descriptionId", description),
                    reference("entity", kind, entity),
                    nest("state", state),
                    task.result.clone().unwrap_or_default(),
                    text("activationId", &task.activation),
                ];
                typed("val", "TaskInfo", fields.concat())
            }
            _ => return Err(no_property(path)),
        }))
    }
}
