//! `hawser trash`.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::Subcommand;
use hawser_controller::inspect::{Held, Restoration, Target};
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
    List(ListArgs),

    /// Bring a deleted claim back, with its data
    #[command(
        after_help = "Examples:\n  hawser trash restore pvc/data-db-0 -n shop\n  hawser trash restore pv/pvc-0f3a --to shop/recovered\n\n\
        Exit codes: 0 restored, 1 failure"
    )]
    Restore(RestoreArgs),
}

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct ListArgs {
    #[command(flatten)]
    session: session::Args,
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
            Self::List(args) => list(args.session).await,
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
    let target = target::parse(&args.object, namespace).map_err(anyhow::Error::msg)?;
    ensure!(matches!(target, Target::Claim { .. } | Target::Volume(_)), "the kind must be pvc or pv");
    let report = |namespace: &str, claim: &str, volume: &str| {
        session.print(&json!({"namespace": namespace, "claim": claim, "volume": volume}), |_, page| {
            page.line(format!("Claim {namespace}/{claim} is bound to volume {volume}."));
        })
    };

    let is_as_asked = |earlier: &Restoration| {
        args.to.as_ref().map_or(earlier.is_in_place, |(namespace, name)| {
            *name == earlier.claim && namespace.as_ref().is_none_or(|it| *it == earlier.namespace)
        })
    };
    let (all, earlier) = (inspector.held(), inspector.restorations(&target).into_iter().find(is_as_asked));
    let one = match (&Vec::from_iter(all.iter().filter(|it| it.is(&target)))[..], earlier) {
        ([one], _) => *one,
        ([], Some(earlier)) => match all.iter().find(|it| it.volume == earlier.volume) {
            Some(unfinished) => unfinished,
            None => return report(&earlier.namespace, &earlier.claim, &earlier.volume),
        },
        ([], None) => bail!("nothing is held for {}. See hawser trash list", args.object.join("/")),
        (several, _) => {
            let volumes = several.iter().map(|it| format!("pv/{} (released {:.0})", it.volume, it.since));
            bail!("that claim has had several volumes. Name one: {}", Vec::from_iter(volumes).join(", "))
        }
    };
    let (namespace, name) = args.to.unwrap_or_else(|| (None, one.claim.clone()));
    let namespace = namespace.unwrap_or_else(|| one.namespace.clone());
    let volume = inspector.restore(one, &namespace, &name, args.timeout).await?;
    report(&namespace, &name, &volume)
}

fn claim_name(text: &str) -> Result<(Option<String>, String), String> {
    let (namespace, name) =
        text.split_once('/').map_or((None, text), |(namespace, name)| (Some(namespace), name));
    Ok((namespace.map(values::namespace).transpose()?, values::object_name(name)?))
}
