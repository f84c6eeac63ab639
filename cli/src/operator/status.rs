//! `hawser status`.

use anyhow::Result;
use hawser_controller::inspect::{Actor, DriverStatus, Leadership, StandDown, Status, printable};
use jiff::Timestamp;

use super::{
    page::{NONE, Page, age, size},
    session::{self, Needs},
};
use crate::Exit;

const MOST_ROWS: usize = 10;
/// A cloud's message can fill a screen.
const LONGEST_CAUSE: usize = 100;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// List every node and all pending work, not the ten fullest and oldest
    #[arg(long, env = "HAWSER_ALL")]
    all: bool,

    #[command(flatten)]
    session: session::Args,
}

pub(super) async fn run(args: Args) -> Result<Exit> {
    let session = args.session.open(Needs { reads_the_cloud: false, changes_the_cluster: false }).await?;
    let status = session.inspector.status().await;
    let most = if args.all { usize::MAX } else { MOST_ROWS };
    session.print(&status, |Status { time, drivers, unread, .. }, page| {
        for (driver, (name, _)) in drivers.iter().zip(&session.drivers) {
            let acting = driver.leadership.as_ref().map_or("its leases are unknown".into(), who_acts);
            page.paragraph().line(format!("{} ({}): {acting}", name.vendor().provider, driver.driver));
            draw(driver, *time, most, page);
        }
        page.unread(unread);
    })?;
    Ok(Exit::of_report(false, &status.unread))
}

pub(super) fn who_acts(leadership: &Leadership) -> String {
    let acting = match leadership.acting {
        Actor::Hawser => "Hawser acts",
        Actor::Vendor => "the vendor's controller acts",
        Actor::Both => "BOTH Hawser and the vendor's controller act",
        Actor::Nobody => "NO controller acts",
    };
    let hawser = match (leadership.stand_down(), leadership.is_hawser_running(), leadership.acting) {
        (Some(StandDown::Finishing), ..) => ", and a rollback is unfinished, so Hawser begins no new disk",
        (Some(StandDown::Stopped), true, _) => ", and Hawser has been told to stand down",
        (_, true, Actor::Vendor | Actor::Nobody) => ", and Hawser stands by",
        (_, false, Actor::Vendor | Actor::Nobody) => ", and Hawser is not running",
        _ => "",
    };
    format!("{acting}{hawser}")
}

fn draw(
    DriverStatus { leadership, zones, nodes, pending, .. }: &DriverStatus,
    now: Timestamp,
    most: usize,
    page: &mut Page,
) {
    let or_none = |text: Option<String>| text.filter(|text| !text.is_empty()).unwrap_or_else(|| NONE.into());
    let leases = leadership.iter().flat_map(|leadership| &leadership.leases);
    page.paragraph().table(
        ["LEASE", "NAMESPACE", "RENEWED", "HOLDER"],
        leases.map(|it| {
            [it.role.into(), it.namespace.clone(), age(it.renewed, now), or_none(it.holder.clone())]
        }),
    );
    page.paragraph().table(
        ["ZONE", "ATTACHED", "BOUND", "AVAILABLE", "RELEASED", "FAILED", "SIZE"],
        zones.iter().map(|it| {
            let [attached, bound, available, released, failed] =
                [it.attached, it.bound, it.available, it.released, it.failed].map(|count| count.to_string());
            [
                or_none(Some(it.zone.clone())),
                attached,
                bound,
                available,
                released,
                failed,
                size(Some(it.bytes)),
            ]
        }),
    );
    page.paragraph().table(
        ["NODE", "SLOTS", "PLUGIN"],
        nodes.iter().take(most).map(|it| {
            let slots = format!("{}/{}", it.used, or_none(it.limit.map(|limit| limit.to_string())));
            [it.node.clone(), slots, if it.is_registered { "registered" } else { "missing" }.into()]
        }),
    );
    say_what_is_left_out(nodes.len(), most, page);
    page.paragraph().table(
        ["PENDING", "AGE", "OBJECT", "WAITING FOR"],
        pending.iter().take(most).map(|it| {
            [
                it.operation.into(),
                age(it.since, now),
                it.object.clone(),
                or_none(it.waiting_for.as_deref().map(clipped)),
            ]
        }),
    );
    say_what_is_left_out(pending.len(), most, page);
    page.line(if pending.is_empty() {
        "No work is pending."
    } else {
        "hawser why OBJECT gives the whole cause and the next step."
    });
}

fn clipped(cause: &str) -> String {
    // A secret that is cut short might no longer be recognised.
    let cause = printable(cause);
    match cause.char_indices().nth(LONGEST_CAUSE) {
        Some((end, _)) => format!("{}...", cause[..end].trim_end()),
        None => cause,
    }
}

fn say_what_is_left_out(rows: usize, most: usize, page: &mut Page) {
    if rows > most {
        page.line(format!("and {} more: see --all", rows - most));
    }
}
