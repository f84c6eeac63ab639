//! What people do with held volumes.

use std::{sync::Arc, time::Duration};

use hawser_controller::inspect::{InspectError, Inspector, Served};
use hawser_mock_apiserver::Kind;
use hawser_provider::{Outline, Provider};
use serde_json::json;

use super::{Workload, claim_spec, unused_claim_name};
use crate::{
    cloud::ModelProvider,
    cluster::{Cluster, Volume},
    process::Process,
    world::{State, World},
};

const PATIENCE: Duration = Duration::from_secs(10);

/// One run of `hawser trash restore`.
pub(super) struct Restore {
    volume: String,
    claim: String,
    process: Option<Arc<Process>>,
}

impl Workload {
    pub(super) fn release_volume(&mut self, State { dice, cluster, .. }: &mut State) -> Option<String> {
        let (name, _) = dice.pick(cluster.claims.iter().filter(|(_, claim)| !claim.volume.is_empty()))?;
        self.remove(Kind::Claim, name);
        Some(format!("deletes claim {name}"))
    }

    /// Or runs a restore again, or begins a second beside it.
    pub(super) fn restore_volume(&mut self, state: &mut State) -> Option<String> {
        let spare = unused_claim_name(state).filter(|_| state.dice.chance(0.3));
        let State { dice, cluster, cloud, .. } = state;
        // A volume that a late write has brought back has no disk.
        let has_disk = |(_, volume): &(&String, &Volume)| cloud.truth().disks.contains_key(&volume.disk);
        let (name, volume) = dice.pick(held(cluster).filter(has_disk))?;
        let waiting = cluster.claims.iter().find(|(_, claim)| claim.asks_for == *name);
        let claim = spare.or(waiting.map(|(name, _)| name.as_str())).unwrap_or(&volume.claim.0).to_owned();
        let name = name.clone();
        self.order_restore(&name, &claim, state);
        Some(format!("restores {name} to claim {claim}"))
    }

    /// It may even ask for the volume by name.
    pub(super) fn make_rival_claim(&mut self, State { dice, cluster, .. }: &mut State) -> Option<String> {
        let (volume, Volume { claim: (name, _), .. }) = dice.pick(held(cluster))?;
        let mut spec = claim_spec(dice);
        spec["volumeName"] = dice.chance(0.3).then_some(volume.as_str()).into();
        self.kubernetes.api.create(Kind::Claim, json!({"metadata": {"name": name}, "spec": spec})).ok()?;
        Some(format!("makes another claim {name}, beside the held {volume}"))
    }

    pub(super) fn delete_held_volume(&mut self, State { dice, cluster, .. }: &mut State) -> Option<String> {
        let (name, _) = dice.pick(held(cluster))?;
        self.kubernetes.api.delete(Kind::Volume, name).ok()?;
        Some(format!("deletes the held {name}"))
    }

    /// Deletes the claims that rivals and failed restores have left, and finishes a restore that stopped an expiry.
    pub(crate) fn tidy_restores(&mut self, state: &mut State) -> Option<String> {
        if let Some(Restore { volume, .. }) = self.restores.first() {
            return Some(format!("the restore of {volume} goes on"));
        }
        let cluster = &state.cluster;
        for (name, _) in cluster.claims.iter().filter(|(_, claim)| !claim.asks_for.is_empty()) {
            self.remove(Kind::Claim, name);
        }
        let is_half_done = |(_, volume): &(&String, &Volume)| {
            !volume.successor.is_empty() && !cluster.volumes.contains_key(&volume.successor)
        };
        let name = held(cluster).find(is_half_done)?.0.clone();
        self.order_restore(&name, &format!("for-{name}"), state);
        Some(format!("the restore of {name} is half done"))
    }

    fn order_restore(&mut self, volume: &str, claim: &str, State { cluster, checker, .. }: &mut State) {
        checker.restores.insert((cluster.volumes[volume].disk.clone(), claim.into()));
        self.restores.push(Restore { volume: volume.into(), claim: claim.into(), process: None });
    }

    /// Each meets the same weather as a controller.
    pub(crate) fn run_restores(&mut self, world: &Arc<World>) {
        self.restores.retain(|restore| restore.process.as_ref().is_none_or(|process| !process.has_ended()));
        for Restore { volume, claim, process } in &mut self.restores {
            let command = |process| restore(process, volume.clone(), claim.clone());
            process.get_or_insert_with(|| Process::run_command(world, "restore", command));
        }
    }
}

fn held(cluster: &Cluster) -> impl Iterator<Item = (&String, &Volume)> {
    cluster.volumes.iter().filter(|(_, volume)| volume.held)
}

async fn restore(process: Arc<Process>, volume: String, claim: String) -> Result<String, InspectError> {
    let provider: Arc<dyn Provider> = Arc::new(ModelProvider::of(&process));
    let outline = Outline {
        driver: provider.driver().clone(),
        attaches: true,
        has_gate: false,
        in_tree: None,
        retired_plugin: None,
        concerns: |_| Vec::new(),
    };
    let served = vec![Served { outline, provider: Ok(provider) }];
    let inspector = Inspector::open(process.client(), None, served, Arc::new(|_: &str| ())).await?;
    let held = inspector.held().into_iter().find(|held| held.volume == volume);
    let held = held.ok_or_else(|| InspectError::NotFound(volume.clone()))?;
    let bound = inspector.restore(&held, "default", &claim, PATIENCE).await?;
    let outcome = if bound == volume { "held volumes bound again" } else { "deleted volumes bound again" };
    process.world.with(|state| state.log.count(outcome));
    Ok(bound)
}
