//! `hawser why`.

use anyhow::Result;
use hawser_controller::inspect::{Chain, Evidence, Explanation, Health, Link};

use super::{
    page::{NONE, Page, counted, word},
    session::{self, Needs},
    target,
};
use crate::Exit;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// pod/NAME, pvc/NAME, pv/NAME, volumeattachment/NAME or node/NAME
    #[arg(value_name = "KIND/NAME", required = true, num_args = 1..=2)]
    object: Vec<String>,

    #[command(flatten)]
    session: session::Args,
}

pub(super) async fn run(args: Args) -> Result<Exit> {
    // Before any work, and so before the kubeconfig has given its namespace.
    if let Err(why) = target::parse(&args.object, "default") {
        crate::fail(Exit::Usage, &format!("{why} (see --help)"));
        return Ok(Exit::Usage);
    }
    let session = args.session.open(Needs::BOTH_HALVES).await?;
    let namespace = session.namespace.as_deref().unwrap_or(session.inspector.client().default_namespace());
    let target = target::parse(&args.object, namespace).map_err(anyhow::Error::msg)?;
    let explanation = session.inspector.why(&target).await?;
    session.print(&explanation, draw)?;
    Ok(Exit::of_report(explanation.chains.iter().any(|chain| chain.verdict.is_some()), &explanation.unread))
}

/// What is sound comes first, so that the trouble stays on the screen.
fn draw(Explanation { chains, notes, unread, .. }: &Explanation, page: &mut Page) {
    let (stuck, sound): (Vec<_>, Vec<_>) = chains.iter().partition(|chain| chain.verdict.is_some());
    sound.iter().chain(&stuck).for_each(|chain| draw_chain(chain, page));
    if stuck.is_empty() && !sound.is_empty() {
        page.paragraph().line(if unread.is_empty() {
            "Nothing is in the way."
        } else {
            "Nothing is in the way in what could be read."
        });
    } else if chains.len() > 1 {
        page.paragraph().line(format!(
            "Something is in the way of {} of {}.",
            stuck.len(),
            counted(chains.len(), "chain")
        ));
    }
    page.list("Notes:", notes);
    page.unread(unread);
}

fn draw_chain(Chain { links, verdict, .. }: &Chain, page: &mut Page) {
    let row = |Link { part, name, state, health, .. }: &Link| {
        let mark = match health {
            Health::Ok => "ok",
            Health::Pending => "..",
            Health::Unknown => "??",
            Health::Waiting | Health::Blocked => "=>",
        };
        [mark.into(), word(part), state.clone(), if name.is_empty() { NONE.into() } else { name.clone() }]
    };
    page.paragraph().table(["", "LINK", "STATE", "NAME"], links.iter().map(row));
    let Some(verdict) = verdict else { return };
    let source = match verdict.evidence {
        Evidence::Cluster => "the cluster's objects",
        Evidence::Cloud => "the cloud, just now",
        Evidence::Controller => "the controller's last report",
        Evidence::Scheduler => "the scheduler",
        Evidence::Kubelet => "kubelet",
    };
    let heading = if verdict.health == Health::Blocked { "Blocked" } else { "Waiting" };
    page.paragraph().line(format!("{heading}: {}", verdict.cause));
    page.line(format!("Next:    {}", verdict.next)).line(format!("Source:  {source}"));
}
