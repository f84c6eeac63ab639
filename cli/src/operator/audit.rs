//! `hawser audit`.

use std::time::Duration;

use anyhow::Result;
use hawser_controller::inspect::{Audit, Checked, Finding};

use super::{
    page::{Page, age, counted, size, word},
    session::{self, Needs},
};
use crate::{Exit, values};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// How long after its object's deletion a finalizer counts as stuck
    #[arg(long, env = "HAWSER_STUCK_AFTER", value_name = "TIME", default_value = "10m", value_parser = values::duration::<0>)]
    stuck_after: Duration,

    #[command(flatten)]
    session: session::Args,
}

pub(super) async fn run(args: Args) -> Result<Exit> {
    let mut session = args.session.open(Needs::BOTH_HALVES).await?;
    let audit = session.inspector.audit(args.stuck_after).await?;
    session.print(&audit, draw)?;
    Ok(Exit::of_report(audit.findings.iter().any(|finding| finding.kind.is_fault()), &audit.unread))
}

fn draw(Audit { time, cluster_id, checked, findings, notes, unread, .. }: &Audit, page: &mut Page) {
    for group in findings.chunk_by(|one, next| one.kind == next.kind) {
        let row =
            |it: &Finding| [it.object.clone(), size(it.bytes), age(it.since, *time), it.evidence.clone()];
        let kind = group[0].kind;
        page.paragraph()
            .table([&word(kind).to_uppercase(), "SIZE", "AGE", "EVIDENCE"], group.iter().map(row));
        page.line(format!("{}.", kind.advice()));
    }
    page.paragraph();
    for Checked { driver, volumes, disks, snapshots, .. } in checked {
        // A cloud that did not answer is not an empty one.
        let is_unread = disks + snapshots == 0 && !unread.is_empty();
        let [volumes, disks, snapshots] = [(volumes, "volume"), (disks, "disk"), (snapshots, "snapshot")]
            .map(|(count, noun)| counted(*count, noun));
        page.line(if is_unread {
            format!("{driver}: {volumes}, and nothing read in the cloud")
        } else {
            format!("{driver}: {volumes} against {disks} and {snapshots} in the cloud")
        });
    }
    let faults = findings.iter().filter(|finding| finding.kind.is_fault()).count();
    let part = if unread.is_empty() { "" } else { "what could be read of " };
    page.line(format!("{} in {part}cluster {cluster_id}", counted(faults, "fault")));
    page.list("Notes:", notes);
    page.unread(unread);
}
