//! `hawser upgrade apply`, `hawser upgrade rollback` and `hawser uninstall`.

mod canary;
mod step;
mod wait;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hawser_controller::inspect::{Actor, Inspector, Leadership, StandDown, Unfinished, lacking_rights};
use hawser_provider::Outline;
use serde::Serialize;

pub use self::canary::CanaryOptions;
use self::{canary::Canary, step::Step};
use crate::{Plan, Vendor, VendorController, Workloads, api::steady_leadership, plan::doubt_about};

/// How long each kind of wait may last.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// For pods to stop or start, and for leases to change hands.
    pub hand_over: Duration,
    /// For the canary, and for the work that Hawser has begun.
    pub work: Duration,
}

pub struct Procedure {
    driver: &'static str,
    steps: Vec<Step>,
    /// Run if a step fails.
    way_back: Vec<Step>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Outcome {
    pub driver: &'static str,
    pub ending: Ending,
    pub steps: Vec<StepReport>,
    /// What keeps a finalizer of Hawser's, now that it has stopped.
    pub unfinished: Vec<Unfinished>,
    /// What else stays as it is without Hawser.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    /// Nothing was run.
    Planned,
    Done,
    /// A step failed, and the vendor's controller acts again.
    WentBack,
    Failed,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepReport {
    pub step: String,
    pub state: StepState,
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum StepState {
    Planned,
    Done,
    Failed,
}

impl Procedure {
    /// It leaves the plan's blockers to the caller, except those that no step could get past.
    pub async fn apply(
        inspector: &Inspector,
        plan: &Plan,
        outline: &Outline,
        canary: Option<&CanaryOptions>,
    ) -> Result<Self> {
        let Plan { driver, controller, leadership, .. } = plan;
        let own = leadership.of_hawser().filter(|_| leadership.is_hawser_running()).with_context(|| {
            format!("Hawser is not running for {driver}. Install it with the values of hawser upgrade plan; it then stands by")
        })?;
        ensure!(
            controller.is_some() || !matches!(leadership.acting, Actor::Vendor | Actor::Both),
            "the vendor's controller acts for {driver}, but is no workload that can be stopped here"
        );
        require_plain_leases(leadership, controller.as_ref())?;
        let has_old_canary = canary::is_left(inspector.client(), driver).await?;
        let is_finished =
            |it: &VendorController| it.is_stopped && it.record.as_ref().is_some_and(|record| record.done);
        if leadership.is_all_hawsers()
            && own.stand_down.is_none()
            && controller.as_ref().is_none_or(is_finished)
            && !has_old_canary
        {
            return Ok(Self { driver, steps: Vec::new(), way_back: Vec::new() });
        }
        let canary = match canary {
            Some(options) => Some(Canary::choose(inspector, outline, &own.namespace, options).await?),
            None => None,
        };
        let steps = [
            own.stand_down.map(|_| Step::Withdraw),
            controller.clone().map(|controller| Step::Stop(controller.into())),
            Some(Step::AwaitHawser(controller.as_ref().map(|controller| controller.source.clone().into()))),
            canary.map(|canary| Step::Canary(canary.into())).or(has_old_canary.then_some(Step::RemoveCanary)),
            controller.clone().map(|controller| Step::Seal(controller.into())),
        ];
        let way_back = controller.clone().map(|it| Self::going_back(it, leadership)).unwrap_or_default();
        Self { driver, steps: steps.into_iter().flatten().collect(), way_back }.permitted(inspector).await
    }

    pub async fn rollback(
        inspector: &Inspector,
        workloads: &Workloads,
        vendor: &Vendor,
        driver: &'static str,
    ) -> Result<Self> {
        let controller = VendorController::find(workloads, vendor, driver)?.with_context(|| {
            format!("no workload is the vendor's controller of {driver}. Install it again, and then run this or hawser uninstall")
        })?;
        let leadership = steady_leadership(inspector, driver).await?;
        require_plain_leases(&leadership, Some(&controller))?;
        let is_as_before =
            !controller.is_stopped && controller.record.is_none() && leadership.acting == Actor::Vendor;
        // A Hawser that only stands by would take over at the vendor's next restart.
        let stays_out = leadership.of_hawser().is_none_or(|own| own.stand_down == Some(StandDown::Stopped));
        let steps = if is_as_before && stays_out {
            Self::leftovers(inspector, driver).await?
        } else {
            Self::going_back(controller, &leadership)
        };
        Self { driver, steps, way_back: Vec::new() }.permitted(inspector).await
    }

    pub async fn uninstall(inspector: &Inspector, driver: &'static str) -> Result<Self> {
        let leadership = steady_leadership(inspector, driver).await?;
        require_plain_leases(&leadership, None)?;
        let has_stood_down = leadership.stand_down() == Some(StandDown::Stopped)
            && matches!(leadership.acting, Actor::Vendor | Actor::Nobody);
        let steps = if !leadership.is_hawser_running() {
            let lease = leadership.of_hawser().map(|_| Step::RemoveLease);
            Self::leftovers(inspector, driver).await?.into_iter().chain(lease).collect()
        } else if has_stood_down {
            Self::leftovers(inspector, driver).await?
        } else {
            vec![Step::Finish, Step::StandDown, Step::RemoveMarks]
        };
        Self { driver, steps, way_back: Vec::new() }.permitted(inspector).await
    }

    /// The vendor's pods come first, so that Hawser goes on acting if they cannot start. That is safe only if they
    /// would wait for leases that Hawser holds.
    fn going_back(controller: VendorController, leadership: &Leadership) -> Vec<Step> {
        let (has_hawser, takes_leases) = (leadership.of_hawser().is_some(), controller.takes_leases());
        let would_wait = takes_leases && shares_leases(&controller, leadership);
        let await_vendor =
            Step::AwaitVendor { sidecars: controller.sidecars(), or_resume: has_hawser && would_wait };
        let mut steps = if has_hawser { vec![Step::Finish, Step::StandDown] } else { Vec::new() };
        steps.insert(if would_wait { 0 } else { steps.len() }, Step::Restore(controller.into()));
        steps.extend(takes_leases.then_some(await_vendor));
        steps.push(Step::RemoveMarks);
        steps
    }

    async fn leftovers(inspector: &Inspector, driver: &str) -> Result<Vec<Step>> {
        let has_some = !inspector.settled_marks(driver).is_empty()
            || inspector.unfinished(driver).iter().any(|work| work.needs_hawser)
            || canary::is_left(inspector.client(), driver).await?;
        Ok(Vec::from_iter(has_some.then_some(Step::RemoveMarks)))
    }

    /// A step that is refused half way would leave the cluster with no controller.
    async fn permitted(self, inspector: &Inspector) -> Result<Self> {
        let leadership = inspector.leases(self.driver).read().await?;
        let rights =
            Vec::from_iter(self.steps.iter().chain(&self.way_back).flat_map(|step| step.rights(&leadership)));
        let mut lacking = lacking_rights(inspector.client(), None, &rights).await?;
        lacking.sort();
        lacking.dedup();
        if !lacking.is_empty() {
            bail!("you may not {}", lacking.join(", "));
        }
        Ok(self)
    }

    /// Whether it stops Hawser and starts nothing in its place.
    pub fn starts_no_successor(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::StandDown))
            && !self.steps.iter().any(|step| matches!(step, Step::Restore(_)))
    }

    fn stops_hawser(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::RemoveMarks))
    }

    pub fn planned(&self, inspector: &Inspector) -> Outcome {
        let report = |step: &Step| StepReport {
            step: step.to_string(),
            state: StepState::Planned,
            detail: step.forecast(inspector, self.driver),
        };
        Outcome {
            driver: self.driver,
            ending: Ending::Planned,
            steps: self.steps.iter().map(report).collect(),
            unfinished: Vec::new(),
            notes: if self.stops_hawser() { inspector.left_standing(self.driver) } else { Vec::new() },
        }
    }

    /// `observer` hears of each step as it ends.
    pub async fn run(
        &self,
        inspector: &mut Inspector,
        patience: Patience,
        observer: impl Fn(&StepReport),
    ) -> Outcome {
        let mut steps = Vec::new();
        let mut run_all = async |list: &[Step]| {
            for step in list {
                let (state, detail) = match step.run(inspector, self.driver, patience).await {
                    Ok(detail) => (StepState::Done, detail),
                    Err(error) => (StepState::Failed, Some(format!("{error:#}"))),
                };
                let report = StepReport { step: step.to_string(), state, detail };
                observer(&report);
                steps.push(report);
                if state == StepState::Failed {
                    return false;
                }
            }
            true
        };
        let ending = if run_all(&self.steps).await {
            Ending::Done
        } else if !self.way_back.is_empty() && run_all(&self.way_back).await {
            Ending::WentBack
        } else {
            Ending::Failed
        };
        let has_stopped = ending == Ending::WentBack || ending == Ending::Done && self.stops_hawser();
        let mut unfinished = inspector.unfinished(self.driver);
        unfinished.retain(|work| has_stopped && work.needs_hawser);
        let notes = if has_stopped { inspector.left_standing(self.driver) } else { Vec::new() };
        Outcome { driver: self.driver, ending, steps, unfinished, notes }
    }
}

fn require_plain_leases(leadership: &Leadership, controller: Option<&VendorController>) -> Result<()> {
    doubt_about(leadership, controller).map_or(Ok(()), |doubt| bail!(doubt))
}

/// Whether Hawser heeds the leases in the namespace where the vendor's sidecars keep theirs.
fn shares_leases(controller: &VendorController, leadership: &Leadership) -> bool {
    let namespaces = controller.lease_namespaces();
    let mut of_sidecars = leadership.leases.iter().filter(|lease| lease.role != "hawser");
    match leadership.acting {
        Actor::Hawser => of_sidecars.any(|it| it.holder.is_some() && namespaces.contains(&it.namespace)),
        Actor::Vendor | Actor::Nobody => true,
        Actor::Both => false,
    }
}
