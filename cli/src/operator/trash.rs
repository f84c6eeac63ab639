//! `hawser trash`.

use std::time::Duration;

use anyhow::{Result, bail};
use clap::Subcommand;
use hawser_controller::inspect::{Held, Target};
use serde_json::json;

use super::{
    page::{age, size, word},
    session::{self, Needs},
    target,
};
use crate::{Exit, values};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show the volumes that are held after their claim was deleted
    #[command(
        after_help = "Examples:\n  hawser trash list\n  hawser trash list -n shop -o json\n\nExit codes: 0 shown, 1 failure"
    )]
    List(session::Args),

    /// Bring a deleted claim back, with its data
    #[command(
        after_help = "Examples:\n  hawser trash restore pvc/data-db-0 -n shop\n  hawser trash restore pv/pvc-0f3a --to shop/recovered\n\n\
        Exit codes: 0 restored, 1 failure"
    )]
    Restore(RestoreArgs),
}

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct RestoreArgs {
    /// pvc/NAME for the claim that was deleted, or pv/NAME
    #[arg(value_name = "KIND/NAME", required = true, num_args = 1..=2)]
    object: Vec<String>,

    /// The new claim, as NAME or NAMESPACE/NAME [default: the deleted one's]
    #[arg(long, env = "HAWSER_TO", value_name = "CLAIM", value_parser = claim_name)]
    to: Option<(Option<String>, String)>,

    /// How long Kubernetes may take to bind the claim
    #[arg(long, env = "HAWSER_TIMEOUT", value_name = "TIME", default_value = "2m", value_parser = values::duration::<1000>)]
    timeout: Duration,

    #[command(flatten)]
    session: session::Args,
}

impl Command {
    pub(super) async fn run(self) -> Result<Exit> {
        match self {
            Self::List(args) => list(args).await,
            Self::Restore(args) => restore(args).await,
        }
        .map(|()| Exit::Success)
    }
}

async fn list(args: session::Args) -> Result<()> {
    let session = args.open(Needs { reads_the_cloud: false, changes_the_cluster: false }).await?;
    let (mut held, now) = (session.inspector.held(), session.inspector.now());
    held.retain(|one| session.namespace.as_ref().is_none_or(|namespace| *namespace == one.namespace));
    session.print(&json!({"time": now, "held": held}), |_, page| {
        let row = |it: &Held| {
            let claim = format!("{}/{}", it.namespace, it.claim);
            [
                claim,
                size(it.bytes),
                age(Some(it.since), now),
                age(Some(now), it.expires),
                word(it.state),
                it.volume.clone(),
            ]
        };
        page.table(["CLAIM", "SIZE", "HELD FOR", "LEFT", "STATE", "VOLUME"], held.iter().map(row));
        if held.is_empty() {
            page.line("No volume is held.");
        }
    })
}

async fn restore(args: RestoreArgs) -> Result<()> {
    let session = args.session.open(Needs { reads_the_cloud: false, changes_the_cluster: true }).await?;
    let inspector = &session.inspector;
    let namespace = session.namespace.as_deref().unwrap_or(inspector.client().default_namespace());
    let mut held = inspector.held();
    match target::parse(&args.object, namespace).map_err(anyhow::Error::msg)? {
        Target::Claim { namespace, name } => held.retain(|it| it.namespace == namespace && it.claim == name),
        Target::Volume(name) => held.retain(|it| it.volume == name),
        _ => bail!("the kind must be pvc or pv"),
    }
    let one = match &held[..] {
        [one] => one,
        [] => bail!("nothing is held for {}. See hawser trash list", args.object.join("/")),
        several => {
            let volumes = several.iter().map(|it| format!("pv/{} (released {:.0})", it.volume, it.since));
            bail!("that claim has had several volumes. Name one: {}", Vec::from_iter(volumes).join(", "))
        }
    };
    let (namespace, name) = args.to.unwrap_or_else(|| (None, one.claim.clone()));
    let namespace = namespace.unwrap_or_else(|| one.namespace.clone());
    let volume = inspector.restore(one, &namespace, &name, args.timeout).await?;
    session.print(&json!({"namespace": namespace, "claim": name, "volume": volume}), |_, page| {
        page.line(format!("Claim {namespace}/{name} is bound to volume {volume}."));
    })
}

fn claim_name(text: &str) -> Result<(Option<String>, String), String> {
    let (namespace, name) =
        text.split_once('/').map_or((None, text), |(namespace, name)| (Some(namespace), name));
    Ok((namespace.map(values::namespace).transpose()?, values::node_name(name)?))
}
