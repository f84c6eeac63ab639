//! The commands that change the cluster: `upgrade apply`, `upgrade rollback` and `uninstall`.

use std::{
    io::{IsTerminal, Write, stderr, stdin, stdout},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use hawser_provider::{Outline, Size};
use hawser_upgrade::{CanaryOptions, Ending, Outcome, Patience, Procedure, StepReport, StepState, Workloads};
use serde::Serialize;

use super::{
    page::{Page, word},
    plan::Plans,
    session::{self, Needs, Session},
};
use crate::{Exit, providers::Name, values};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    #[command(flatten)]
    manner: Manner,

    #[command(flatten)]
    session: session::Args,
}

#[derive(clap::Args)]
#[group(skip)]
struct Manner {
    /// List the steps, and change nothing
    #[arg(long, env = "HAWSER_DRY_RUN")]
    dry_run: bool,

    /// Do not ask first
    #[arg(short, long, env = "HAWSER_YES")]
    yes: bool,

    /// How long pods may take to stop or start, and leases to change hands
    #[arg(long, env = "HAWSER_TIMEOUT", value_name = "TIME", default_value = "10m", value_parser = values::duration::<1000>)]
    timeout: Duration,

    /// How long each stage of the canary may take, and Hawser to finish what it has begun
    #[arg(long, env = "HAWSER_WORK_TIMEOUT", value_name = "TIME", default_value = "3m", value_parser = values::duration::<1000>)]
    work_timeout: Duration,
}

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct ApplyArgs {
    /// Go ahead although the plan has blockers or pods to drain, or is incomplete
    #[arg(long, env = "HAWSER_ALLOW_BLOCKERS")]
    allow_blockers: bool,

    /// The StorageClass that the canary's is copied from [default: the driver's default one, else its first]
    #[arg(long, env = "HAWSER_CANARY_CLASS", value_name = "NAME", value_parser = values::object_name)]
    canary_class: Option<String>,

    /// Where the canary's claim goes [default: the namespace of Hawser's lease]
    #[arg(long, env = "HAWSER_CANARY_NAMESPACE", value_name = "NAME", value_parser = values::namespace)]
    canary_namespace: Option<String>,

    /// The canary's size
    #[arg(long, env = "HAWSER_CANARY_SIZE", value_name = "SIZE", default_value = "10Gi", value_parser = values::gib)]
    canary_size: Size,

    /// Make no canary, and so learn nothing of Hawser's rights in the cloud
    #[arg(long, env = "HAWSER_SKIP_CANARY")]
    skip_canary: bool,

    #[command(flatten)]
    common: Args,
}

#[derive(Serialize)]
struct Outcomes {
    outcomes: Vec<Outcome>,
}

pub(super) async fn apply(args: ApplyArgs) -> Result<Exit> {
    let session = args.common.session.open(args.common.manner.needs(true)).await?;
    let (_, outline) = only_driver(&session)?;
    let plans = Plans::make(&session).await?;
    let mut page = Page::default();
    plans.draw(&mut page);
    let verdict = plans.exit();
    if verdict != Exit::Success && !args.allow_blockers {
        page.paragraph().line("Nothing was changed. Clear these, or pass --allow-blockers.");
        session.print(&plans, |_, empty| *empty = page)?;
        return Ok(verdict);
    }
    session.spinner.clear();
    eprintln!("{}", page.text());

    let canary =
        CanaryOptions { class: args.canary_class, namespace: args.canary_namespace, size: args.canary_size };
    let canary = (!args.skip_canary).then_some(&canary);
    let procedure = Procedure::apply(&session.inspector, &plans.plans[0], outline, canary).await?;
    args.common.manner.carry_out(session, &[procedure]).await
}

pub(super) async fn rollback(args: Args) -> Result<Exit> {
    let session = args.session.open(args.manner.needs(false)).await?;
    let ((name, outline), inspector) = (only_driver(&session)?, &session.inspector);
    let workloads = Workloads::list(inspector.client(), session.namespace.as_deref()).await?;
    let procedure = Procedure::rollback(inspector, &workloads, name.vendor(), outline.driver.name).await?;
    args.manner.carry_out(session, &[procedure]).await
}

pub(super) async fn uninstall(args: Args) -> Result<Exit> {
    let session = args.session.open(args.manner.needs(false)).await?;
    let mut procedures = Vec::new();
    for (_, outline) in &session.drivers {
        procedures.push(Procedure::uninstall(&session.inspector, outline.driver.name).await?);
    }
    if procedures.iter().any(Procedure::starts_no_successor) {
        session.spinner.clear();
        eprintln!(
            "This starts no other controller, and without one no volume is made, attached or moved.\n\
            To return to the vendor's, run hawser upgrade rollback instead.\n"
        );
    }
    args.manner.carry_out(session, &procedures).await
}

fn only_driver(session: &Session) -> Result<&(Name, Outline)> {
    let [only] = &session.drivers[..] else {
        let names = Vec::from_iter(session.drivers.iter().map(|(name, _)| name.vendor().provider));
        bail!("this takes one driver at a time. Pass --provider with one of: {}", names.join(", "));
    };
    Ok(only)
}

impl Manner {
    fn needs(&self, reads_the_cloud: bool) -> Needs {
        Needs { reads_the_cloud, changes_the_cluster: !self.dry_run }
    }

    async fn carry_out(&self, mut session: Session, procedures: &[Procedure]) -> Result<Exit> {
        let planned =
            Outcomes { outcomes: procedures.iter().map(|it| it.planned(&session.inspector)).collect() };
        if self.dry_run || planned.outcomes.iter().all(|outcome| outcome.steps.is_empty()) {
            session.print(&planned, draw_steps)?;
            return Ok(Exit::Success);
        }
        session.spinner.clear();
        if !self.yes {
            confirm(&planned)?;
        }

        let (mut outcomes, patience) =
            (Vec::new(), Patience { hand_over: self.timeout, work: self.work_timeout });
        let (is_json, spinner) = (session.is_json(), &session.spinner);
        for procedure in procedures {
            let tell = |report: &StepReport| {
                spinner.clear();
                let line =
                    Page::default().line(format!("{:7} {}", word(report.state), describe(report))).text();
                // A closed pipe must not stop it half way.
                _ = if is_json {
                    stderr().write_all(line.as_bytes())
                } else {
                    stdout().write_all(line.as_bytes())
                };
            };
            outcomes.push(procedure.run(&mut session.inspector, patience, tell).await);
        }
        if !is_json {
            _ = writeln!(stdout());
        }
        let exit = outcomes.iter().map(exit_of).find(|exit| *exit != Exit::Success).unwrap_or(Exit::Success);
        session.print(&Outcomes { outcomes }, draw_endings)?;
        Ok(exit)
    }
}

fn confirm(planned: &Outcomes) -> Result<()> {
    let mut page = Page::default();
    draw_steps(planned, &mut page);
    eprint!("{}\nGo ahead? [y/N] ", page.text());
    let mut answer = String::new();
    stdin().read_line(&mut answer).context("cannot read the answer")?;
    if !stdin().is_terminal() {
        eprintln!();
    }
    ensure!(
        ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
        "nothing was changed. Answer y, or pass --yes"
    );
    Ok(())
}

fn exit_of(outcome: &Outcome) -> Exit {
    match outcome.ending {
        Ending::Failed => Exit::Failure,
        Ending::WentBack => Exit::WentBack,
        Ending::Planned | Ending::Done if outcome.unfinished.is_empty() => Exit::Success,
        Ending::Planned | Ending::Done => Exit::Incomplete,
    }
}

fn describe(StepReport { step, detail, .. }: &StepReport) -> String {
    detail.as_ref().map_or_else(|| step.clone(), |detail| format!("{step}: {detail}"))
}

fn draw_steps(Outcomes { outcomes }: &Outcomes, page: &mut Page) {
    for Outcome { driver, steps, notes, .. } in outcomes {
        if steps.is_empty() {
            page.paragraph().line(format!("Nothing is left to do for {driver}."));
        }
        let numbered = (1..).zip(steps).map(|(number, step)| format!("{number}. {}", describe(step)));
        page.list(&format!("Steps for {driver}:"), numbered);
        page.list("Notes:", notes);
    }
}

fn draw_endings(Outcomes { outcomes }: &Outcomes, page: &mut Page) {
    for Outcome { driver, ending, steps, unfinished, notes, .. } in outcomes {
        let failed = steps.iter().filter(|step| step.state == StepState::Failed).count();
        page.paragraph().line(match ending {
            Ending::Planned | Ending::Done => format!("Done for {driver}."),
            Ending::WentBack => {
                format!("The upgrade failed, and the vendor's controller acts for {driver} again.")
            }
            Ending::Failed if failed > 1 => format!(
                "The way back failed too. See hawser status for {driver}, then run hawser upgrade rollback."
            ),
            Ending::Failed => format!("It stopped part way for {driver}. Mend the cause, and run it again."),
        });
        page.list(
            "These keep a finalizer of Hawser's. Run hawser uninstall or hawser upgrade rollback again once they have settled:",
            unfinished.iter().map(|work| format!("{}: {}", work.object, work.what)),
);
        page.list("Notes:", notes);
    }
}
