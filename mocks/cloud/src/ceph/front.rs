//! A command's way through authentication, the faults and the log.

use std::time::Duration;

use axum::routing::get;
use axum::{Json, Router};
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use rustix::io::Errno;
use serde_json::json;

use super::command::{Answer, Command, Failure};
use super::model::World;
use super::{Ceph, Invocation, Output};
use crate::agenda::Agenda;
use crate::calls::{Call, Outcome};
use crate::faults::{Effect, Faults};
use crate::server::ConnectionDropped;
use crate::simulator::{Delivery, Service};

/// The only user, and its key at the start.
pub const USER: &str = "simulated";
pub const KEY: &str = "c2ltdWxhdGVkLWNlcGgta2V5";

#[derive(Clone, Debug)]
pub struct Config {
    /// Their IDs count from 1.
    pub pools: Vec<String>,
    /// How long every reply takes.
    pub latency: Duration,
    /// How long each of the manager's tasks takes.
    pub task_delay: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self { pools: vec!["rbd".into()], latency: Duration::ZERO, task_delay: Duration::from_secs(1) }
    }
}

pub struct Front {
    pub(super) config: Config,
    pub(super) key: String,
    pub(super) world: World,
    faults: Faults,
    calls: Vec<Call>,
    /// Each with its place in the log.
    late: Agenda<(usize, Command)>,
}

impl Service for Front {
    type Config = Config;

    fn new(config: Config) -> Self {
        let mut world = World::default();
        config.pools.iter().for_each(|pool| world.add_pool(pool));
        Self {
            config,
            key: KEY.into(),
            world,
            faults: Faults::default(),
            calls: Vec::new(),
            late: Agenda::new(),
        }
    }

    fn has_action(action: &str) -> bool {
        Command::exists(action)
    }

    fn admin(ceph: Ceph) -> Router {
        Router::new().route("/images", get(async move || Json(ceph.images())))
    }

    fn advance(&mut self, now: Duration) {
        self.world.now = now;
        while let Some((_, (index, command))) = self.late.pop_due(now) {
            self.calls[index].outcome = outcome(&self.world.execute(&command));
        }
        self.world.run_tasks(self.config.task_delay);
    }

    fn receive(&mut self, request: &Request<Bytes>) -> Delivery {
        let reply = Err(ConnectionDropped);
        let mut delivery = Delivery { reply, latency: self.config.latency, held_by: None, awaits: None };
        let Ok(invocation) = serde_json::from_slice::<Invocation>(request.body()) else {
            let mut refusal = Response::new("expected JSON with program, args and key".into());
            *refusal.status_mut() = StatusCode::BAD_REQUEST;
            return Delivery { reply: Ok(refusal), ..delivery };
        };
        let output = match Command::parse(&invocation) {
            Ok(command) => self.answer(&invocation, command, &mut delivery),
            Err(cause) => Some(Output {
                code: 1,
                stderr: format!("{}: {cause}\n", invocation.program),
                ..Output::default()
            }),
        };
        let reply =
            output.map(|output| Response::new(json!(output).to_string().into())).ok_or(ConnectionDropped);
        Delivery { reply, ..delivery }
    }

    fn faults(&mut self) -> &mut Faults {
        &mut self.faults
    }

    fn calls(&self) -> &[Call] {
        &self.calls
    }
}

impl Front {
    /// `None` if the caller hears nothing.
    fn answer(
        &mut self,
        invocation: &Invocation,
        command: Command,
        delivery: &mut Delivery,
    ) -> Option<Output> {
        let (action, params) = (command.action.to_owned(), command.params.clone());
        let (fault, handle) = self.faults.catch(&action, &params).unzip();
        let failed = |errno, doing: &str| Some(Err(Failure::new(errno, doing)));
        let answer = match &fault {
            Some(Effect::Hang) => None,
            _ if command.get("id") != USER || invocation.key.trim() != self.key => {
                failed(Errno::ACCESS, "couldn't connect to cluster")
            }
            Some(Effect::LandLate(delay)) => {
                self.late.schedule(self.world.now + *delay, (self.calls.len(), command));
                None
            }
            Some(Effect::Deny) => failed(Errno::PERM, "error"),
            Some(Effect::Throttle) => failed(Errno::AGAIN, "error"),
            Some(Effect::ServerError) => failed(Errno::IO, "error"),
            Some(Effect::Error { message, .. }) => failed(Errno::IO, message),
            Some(Effect::LoseReply | Effect::Hold) | None => Some(self.world.execute(&command)),
        };
        delivery.held_by = handle.filter(|_| matches!(fault, Some(Effect::Hang | Effect::Hold)));
        let is_heard = fault != Some(Effect::LoseReply);
        let outcome = answer.as_ref().map_or(Outcome::NotRun, outcome);
        self.calls.push(Call { at: self.world.now, action, params, outcome, fault });
        Some(match answer.filter(|_| is_heard)? {
            Ok(stdout) => Output { stdout, ..Output::default() },
            Err(failure) => failure.output(&invocation.program),
        })
    }
}

impl World {
    pub(super) fn execute(&mut self, command: &Command) -> Answer {
        match command.action.split(' ').next() {
            Some("rbd") => self.rbd(command),
            Some("rados") => self.rados(command),
            _ => self.ceph(command),
        }
    }
}

fn outcome(answer: &Answer) -> Outcome {
    answer.as_ref().map_or_else(|failure| Outcome::Error(failure.code()), |_| Outcome::Ok)
}
