//! `hawser upgrade plan`.

use std::collections::BTreeMap;

use anyhow::Result;
use hawser_controller::inspect::Remark;
use hawser_upgrade::{Plan, Values, VendorController, Workloads};
use serde::Serialize;

use super::{
    page::{Page, counted},
    session::{self, Needs, Session},
    status::who_acts,
};
use crate::Exit;

/// Of the objects that share one remark.
const MOST_NAMED: usize = 3;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// Print only the Helm values, and the rest on standard error
    #[arg(long, env = "HAWSER_VALUES")]
    values: bool,

    #[command(flatten)]
    session: session::Args,
}

#[derive(Serialize)]
pub(super) struct Plans {
    pub(super) plans: Vec<Plan>,
    /// For one release that serves them all.
    values: Values,
    unread: Vec<String>,
}

pub(super) async fn run(args: Args) -> Result<Exit> {
    let session = args.session.open(Needs::BOTH_HALVES).await?;
    let report = Plans::make(&session).await?;
    let (mut findings, mut values) = (Page::default(), Page::default());
    report.draw(&mut findings);
    let place = report.plans.iter().find_map(|plan| plan.namespace.as_ref());
    let place = place.map(|namespace| format!(", for a release in {namespace}")).unwrap_or_default();
    if args.values {
        findings.paragraph().line(format!("The values keep today's behaviour{place}."));
        session.spinner.clear();
        eprint!("{}", findings.text());
        if session.is_json() {
            values.json(&report.values)?
        } else {
            values.yaml(&report.values, "")?
        }
        values.print()?;
    } else {
        findings
            .paragraph()
            .line(format!("Helm values that keep today's behaviour{place}:"))
            .yaml(&report.values, "  ")?;
        session.print(&report, |_, page| *page = findings)?;
    }
    Ok(report.exit())
}

impl Plans {
    pub(super) async fn make(session: &Session) -> Result<Self> {
        let inspector = &session.inspector;
        session.spinner.show("Looking for the vendor's controller");
        let workloads = Workloads::list(inspector.client(), session.namespace.as_deref()).await?;
        let (mut plans, mut values) = (Vec::new(), Values::default());
        for (name, outline) in &session.drivers {
            let plan = Plan::make(inspector, &workloads, name.vendor(), outline).await?;
            values.merge(plan.values.clone());
            plans.push(plan);
        }
        Ok(Self { plans, values, unread: inspector.unread() })
    }

    pub(super) fn exit(&self) -> Exit {
        Exit::of_report(self.has_blockers(), &self.unread)
    }

    fn has_blockers(&self) -> bool {
        self.plans.iter().any(|plan| !(plan.fitness.blockers.is_empty() && plan.fitness.drain.is_empty()))
    }

    pub(super) fn draw(&self, page: &mut Page) {
        for Plan { provider, driver, controller, leadership, fitness, .. } in &self.plans {
            page.paragraph().line(format!("{provider} ({driver}): {}", who_acts(leadership)));
            match controller {
                Some(controller) => draw_controller(controller, page),
                None => _ = page.line("  Controller  none in the cluster"),
            }
            let checked =
                [(fitness.classes, "class"), (fitness.volumes, "volume"), (fitness.secrets.len(), "Secret")];
            page.line(format!(
                "  Checked     {}",
                checked.map(|(count, noun)| counted(count, noun)).join(", ")
            ));
            page.list("Blockers:", grouped(&fitness.blockers));
            page.paragraph().table(
                ["DRAIN FIRST", "NODE", "VOLUME", "WHY"],
                fitness.drain.iter().map(|it| [&it.pod, &it.node, &it.volume, &it.text].map(String::clone)),
            );
            page.list("Warnings:", grouped(&fitness.warnings));
            if fitness.blockers.is_empty() && fitness.drain.is_empty() {
                page.paragraph().line(if self.unread.is_empty() {
                    "No blockers."
                } else {
                    "No blockers in what could be read."
                });
            }
        }
        page.unread(&self.unread);
    }
}

fn draw_controller(controller: &VendorController, page: &mut Page) {
    let VendorController { workload, image, replaced, kept, manager, .. } = controller;
    let state = if controller.is_stopped {
        "stopped".into()
    } else {
        counted(controller.replicas as usize, "replica")
    };
    page.line(format!("  Controller  {workload}, {state}")).line(format!("  Image       {image}"));
    page.line(format!("  Replaces    {}", replaced.join(", ")));
    if !kept.is_empty() {
        page.line(format!("  Keeps       {}", kept.join(", ")));
    }
    if let Some(manager) = manager {
        page.line(format!("  Managed by  {}", manager.name));
    }
}

/// Thousands of volumes may share one flaw. JSON names each.
fn grouped(remarks: &[Remark]) -> Vec<String> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    remarks.iter().for_each(|remark| groups.entry(&remark.text).or_default().push(remark.object.as_str()));
    let line = |(text, objects): (&String, Vec<&str>)| match objects.split_at_checked(MOST_NAMED) {
        Some((named, more @ [_, ..])) => format!("{} and {} more: {text}", named.join(", "), more.len()),
        _ => format!("{}: {text}", objects.join(", ")),
    };
    let mut lines = Vec::from_iter(groups.into_iter().map(line));
    lines.sort();
    lines
}
