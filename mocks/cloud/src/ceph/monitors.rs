//! The `ceph` program, and the manager's tasks.

use std::time::Duration;

use rustix::io::Errno;
use serde_json::{Value, json};

use super::command::{Answer, Command, Failure};
use super::model::{Task, World};

const DEFAULT_BLOCKLIST_SECONDS: u64 = 3600;

impl World {
    pub(super) fn ceph(&mut self, command: &Command) -> Answer {
        let task = match command.action {
            "ceph osd lspools" => {
                let pools = self.pools.iter().map(|(name, id)| json!({"poolnum": id, "poolname": name}));
                return Ok(format!("\n{}\n", Value::from_iter(pools)));
            }
            "ceph osd blocklist add" => {
                let seconds = command.get("seconds").parse().unwrap_or(DEFAULT_BLOCKLIST_SECONDS);
                self.blocklist.insert(command.get("address").into(), seconds);
                return Ok(String::new());
            }
            "ceph rbd task add flatten" => match self.open(&command.spec("image")?)? {
                image if image.parent.is_some() && !image.is_flat => (Task::Flatten, image.id.clone()),
                _ => return Err(Failure::new(Errno::NOENT, "the image does not have a parent")),
            },
            _ => (Task::Purge, self.in_trash(&command.spec("image")?)?.id.clone()),
        };
        self.tasks.entry(task).or_insert(self.now);
        Ok(String::new())
    }

    /// A purge is tried until it works. A flatten goes by name, so it is dropped if the image is in the trash.
    pub(super) fn run_tasks(&mut self, delay: Duration) {
        while let Some((task, id)) = self.next_task(delay) {
            match task {
                Task::Flatten if self.images.get(&id).is_some_and(|it| !it.is_trashed) => self.flatten(&id),
                Task::Flatten => {}
                Task::Purge => _ = self.remove(&id),
            }
            self.tasks.remove(&(task, id));
        }
    }

    fn next_task(&self, delay: Duration) -> Option<(Task, String)> {
        let is_held =
            |id| self.images.get(id).is_some_and(|it| !it.snapshots.is_empty() || !it.watchers.is_empty());
        let mut due =
            self.tasks.iter().filter(|(_, added)| **added + delay <= self.now).map(|(task, _)| task);
        due.find(|(task, id)| *task == Task::Flatten || !is_held(id)).cloned()
    }
}
