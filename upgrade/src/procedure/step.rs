//! The steps. Each can be run again after it has been done, wholly or in part.

use std::{collections::BTreeSet, fmt, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hawser_controller::inspect::{Actor, Inspector, Leadership, Right, StandDown};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, ResourceExt, api::DeleteParams};
use tokio::time::Instant;

use super::{
    Patience,
    canary::{self, Canary},
    wait::until,
};
use crate::{
    VendorController, Workload,
    api::{Reply, steady_leadership},
    record::Record,
};

/// Hawser reads its lease before it renews it, and has acted on what it read by the renewal after.
const RENEWALS_SEEN: usize = 3;
/// Of a time with no controller. One that has just started first watches the leases stand still, and vSphere's last
/// two minutes.
const LONGEST_GAP: Duration = Duration::from_secs(180);
/// Each sidecar tries for its lease on a timer of its own, so they begin to lead some seconds apart.
const STRAGGLERS: Duration = Duration::from_secs(60);

pub(super) enum Step {
    Withdraw,
    Stop(Box<VendorController>),
    AwaitHawser(Option<Box<Workload>>),
    Canary(Box<Canary>),
    RemoveCanary,
    Seal(Box<VendorController>),
    Restore(Box<VendorController>),
    Finish,
    StandDown,
    AwaitVendor {
        sidecars: Vec<&'static str>,
        /// If it does not come, Hawser acts again.
        or_resume: bool,
    },
    RemoveMarks,
    RemoveLease,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Withdraw => write!(f, "Withdraw the order that Hawser stand down"),
            Self::Stop(it) if it.kept.is_empty() => {
                write!(f, "Record the way back, and scale {} to 0", it.workload)
            }
            Self::Stop(it) => {
                let (replaced, kept) = (it.replaced.join(", "), it.kept.join(", "));
                write!(f, "Record the way back, and take {replaced} out of {}, leaving {kept}", it.workload)
            }
            Self::AwaitHawser(_) => write!(f, "See Hawser take the leases"),
            Self::Canary(canary) => canary.fmt(f),
            Self::RemoveCanary => write!(f, "Delete the canary volume of an earlier run"),
            Self::Seal(_) => write!(f, "Record that the upgrade is done"),
            Self::Restore(it) => write!(f, "Restore {}, and see it ready", it.workload),
            Self::Finish => write!(f, "Have Hawser finish its work, and begin no new disk"),
            Self::StandDown => write!(f, "Have Hawser let go of the leases"),
            Self::AwaitVendor { .. } => write!(f, "See the vendor's controller take the leases"),
            Self::RemoveMarks => write!(f, "Remove Hawser's settled finalizers and marks"),
            Self::RemoveLease => write!(f, "Delete Hawser's lease"),
        }
    }
}

impl Step {
    /// What it would come to as things are now.
    pub(super) fn forecast(&self, inspector: &Inspector, driver: &str) -> Option<String> {
        match self {
            Self::Finish => Some(format!("{} under way", inspector.unfinished(driver).len())),
            Self::Restore(it) => it.reminder(),
            Self::RemoveMarks => Some(format!("{} now", inspector.settled_marks(driver).len())),
            _ => None,
        }
    }

    pub(super) fn rights(&self, leadership: &Leadership) -> Vec<Right> {
        let right = |group, resource, verbs| Right { group, resource, verbs, ..Right::default() };
        let of_own_lease = |verbs| {
            let own = leadership.of_hawser();
            let (name, namespace) = own.map(|lease| (lease.name.clone(), lease.namespace.clone())).unzip();
            vec![Right { name, namespace, ..right("coordination.k8s.io", "leases", verbs) }]
        };
        match self {
            Self::Withdraw | Self::Finish | Self::StandDown => of_own_lease(&["patch"]),
            Self::RemoveLease => of_own_lease(&["delete"]),
            Self::Stop(it) | Self::Seal(it) | Self::Restore(it) => {
                let resource = if it.source.is_a_stateful_set() { "statefulsets" } else { "deployments" };
                let (name, namespace) = (Some(it.source.object.name_any()), Some(it.source.namespace()));
                vec![Right { name, namespace, ..right("apps", resource, &["get", "patch"]) }]
            }
            Self::Canary(canary) => canary.rights(),
            Self::RemoveCanary => vec![
                right("storage.k8s.io", "storageclasses", &["delete"]),
                right("storage.k8s.io", "volumeattachments", &["delete"]),
            ],
            Self::RemoveMarks => vec![
                right("", "persistentvolumeclaims", &["patch"]),
                right("", "persistentvolumes", &["patch"]),
                right("storage.k8s.io", "volumeattachments", &["patch"]),
                right("storage.k8s.io", "volumeattachments/status", &["patch"]),
            ],
            Self::AwaitHawser(_) | Self::AwaitVendor { .. } => Vec::new(),
        }
    }

    /// Returns what is worth saying of it.
    pub(super) async fn run(
        &self,
        inspector: &mut Inspector,
        driver: &str,
        patience: Patience,
    ) -> Result<Option<String>> {
        let (client, progress) = (&inspector.client().clone(), &inspector.progress().clone());
        let leases = inspector.leases(driver);
        let leadership = async || leases.read().await;
        progress(&self.to_string());
        match self {
            Self::Withdraw => leadership().await?.order(client, None).await?,
            Self::Stop(it) => {
                let stop = |now: &Workload| {
                    Ok(Record::stop(now.record()?.as_ref(), now.replicas(), now.containers(), &it.replaced))
                };
                it.source.amend(client, stop).await?;
            }
            Self::AwaitHawser(workload) => {
                let taken = async |now: &Leadership| {
                    if let Some(workload) = workload {
                        let rollout = workload.again(client).await?.rollout();
                        ensure!(
                            rollout.is_some_and(|(_, outdated)| outdated == 0),
                            "{workload} still has old pods"
                        );
                    }
                    ensure!(now.is_all_hawsers(), describe(now));
                    Ok(now.of_hawser().and_then(|lease| Some(format!("held by {}", lease.holder.as_ref()?))))
                };
                return hand_over(inspector, driver, patience, taken).await;
            }
            Self::Canary(canary) => return canary.run(client, progress, patience.work).await.map(Some),
            // Whoever skips the canary does not want the upgrade to depend on one.
            Self::RemoveCanary => {
                let removed = canary::remove(client, driver, progress, patience.work).await;
                return Ok(removed.err().map(|late| format!("went on {late:#}")));
            }
            Self::Seal(it) => {
                let seal =
                    |now: &Workload| Ok(now.record()?.context("somebody has removed the record")?.finish());
                it.source.amend(client, seal).await?;
            }
            Self::Restore(it) => {
                let restore = |now: &Workload| {
                    Ok(now.record()?.unwrap_or_default().restore(now.replicas(), now.containers()))
                };
                // Whatever refused the stop would refuse this write too.
                let now = it.source.again(client).await?;
                if now.record()?.is_some() || now.replicas() == 0 {
                    it.source.amend(client, restore).await?;
                }
                let ready = async || {
                    let rollout = it.source.again(client).await?.rollout();
                    ensure!(rollout.is_some_and(|(ready, _)| ready > 0), "{} has no ready pod", it.workload);
                    Ok(())
                };
                return match until(patience.hand_over, progress, ready).await {
                    Ok(()) => Ok(it.reminder()),
                    Err(late) if leadership().await.is_ok_and(|now| now.acting == Actor::Nobody) => {
                        bail!("{late:#}. NO controller acts: mend that pod, or run hawser upgrade apply")
                    }
                    Err(late) => Err(late),
                };
            }
            Self::Finish => return finish(inspector, driver, patience).await,
            Self::StandDown => {
                leadership().await?.order(client, Some(StandDown::Stopped)).await?;
                let let_go = async || {
                    let now = leadership().await?;
                    ensure!(matches!(now.acting, Actor::Vendor | Actor::Nobody), describe(&now));
                    Ok(())
                };
                until(patience.hand_over, progress, let_go).await?;
            }
            Self::AwaitVendor { sidecars, or_resume } => {
                let taken = async |now: &Leadership| {
                    ensure!(now.acting == Actor::Vendor, describe(now));
                    Ok(())
                };
                match hand_over(inspector, driver, patience, taken).await {
                    Err(late) if *or_resume => {
                        leadership().await?.order(client, None).await?;
                        bail!("{late:#}, so Hawser has been told to act again");
                    }
                    outcome => outcome?,
                }
                // One that stays away fails nothing: Hawser cannot act again beside the others.
                let all_lead = async || {
                    let leases = leadership().await?.leases;
                    let leads = |role: &str| leases.iter().any(|it| it.role == role && it.holder.is_some());
                    let absent = Vec::from_iter(sidecars.iter().copied().filter(|role| !leads(role)));
                    ensure!(absent.is_empty(), "no lease is held by its {}", absent.join(" or "));
                    Ok(())
                };
                let late = until(patience.hand_over.min(STRAGGLERS), progress, all_lead).await.err();
                return Ok(late.map(|late| format!("went on {late}")));
            }
            Self::RemoveMarks => {
                let abandoned = canary::abandon(client, driver).await?;
                let removed = format!("{} removed", inspector.remove_settled_marks(driver).await?);
                return Ok(Some(
                    abandoned.map_or(removed.clone(), |abandoned| format!("{removed}; {abandoned}")),
                ));
            }
            Self::RemoveLease => {
                let now = leadership().await?;
                ensure!(!now.is_hawser_running(), "Hawser has started again");
                if let Some(lease) = now.of_hawser() {
                    let api = Api::<Lease>::namespaced(client.clone(), &lease.namespace);
                    api.delete(&lease.name, &DeleteParams::default()).await.plain()?;
                }
            }
        }
        Ok(None)
    }
}

/// Waits until `taken` succeeds, but only for [`LONGEST_GAP`] while no controller acts.
async fn hand_over<T>(
    inspector: &Inspector,
    driver: &str,
    patience: Patience,
    taken: impl AsyncFn(&Leadership) -> Result<T>,
) -> Result<T> {
    let mut last_led = Instant::now();
    let ended = async || {
        let now = inspector.leases(driver).read().await?;
        if now.acting != Actor::Nobody {
            last_led = Instant::now();
        } else if last_led.elapsed() >= LONGEST_GAP {
            return Ok(Err(anyhow!("for {} s, {}", LONGEST_GAP.as_secs(), describe(&now))));
        }
        taken(&now).await.map(Ok)
    };
    until(patience.hand_over, inspector.progress(), ended).await?
}

/// Work that does not end in time fails nothing: a Hawser that cannot work is the likeliest reason to go back.
async fn finish(inspector: &mut Inspector, driver: &str, patience: Patience) -> Result<Option<String>> {
    let (client, progress) = (&inspector.client().clone(), &inspector.progress().clone());
    let before = steady_leadership(inspector, driver).await?;
    canary::dismiss(client, driver).await?;
    if before.stand_down() == Some(StandDown::Stopped)
        || !matches!(before.acting, Actor::Hawser | Actor::Both)
    {
        return Ok(Some("it is not acting".into()));
    }
    before.order(client, Some(StandDown::Finishing)).await?;

    let mut renewals = BTreeSet::new();
    let finished = async || {
        let now = inspector.leases(driver).read().await?;
        if now.acting == Actor::Vendor {
            return Ok(Some("it has stopped acting".into()));
        }
        if renewals.len() < RENEWALS_SEEN {
            renewals.insert(now.of_hawser().and_then(|lease| lease.renewed));
            bail!("Hawser has yet to read the order");
        }
        inspector.refresh().await?;
        match inspector.unfinished(driver).as_slice() {
            [] => Ok(None),
            all @ [first, ..] => bail!("{} unfinished, such as {}: {}", all.len(), first.object, first.what),
        }
    };
    Ok(until(patience.work, progress, finished).await.unwrap_or_else(|late| Some(format!("went on {late}"))))
}

fn describe(leadership: &Leadership) -> &'static str {
    match leadership.acting {
        Actor::Hawser => "Hawser has the leases, or some of them",
        Actor::Vendor => "the vendor's leases have yet to expire",
        Actor::Both => "Hawser and the vendor's controller each have leases",
        Actor::Nobody if leadership.is_hawser_running() => "nobody has the leases",
        Actor::Nobody => "nobody has the leases, and Hawser is not running",
    }
}
