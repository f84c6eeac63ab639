//! `hawser upgrade plan`, `apply` and `rollback`, and `hawser uninstall`.

mod interrupted;
mod manifests;
mod refused;
mod round_trip;
mod uninstall;
mod vendor;

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use hawser_local_cluster::wait_for;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::{StorageClass, VolumeAttachment};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::support::operator::{Invocation, Outcome};
use crate::support::{Cluster, Replica};
use crate::vendors::Quick;

const APPLY: &[&str] = &["upgrade", "apply", "--yes"];
const ROLLBACK: &[&str] = &["upgrade", "rollback", "--yes"];
const NOTHING_TO_DO: &str = "Nothing is left to do";

impl<C: Quick> Cluster<C> {
    /// Returns once it has its own lease, by which the commands know that it runs.
    async fn hawser_to_upgrade_to(&self) -> Result<Replica> {
        let hawser = self.hawser_with(&["--lease-duration=5s"]).await?;
        wait_for("Hawser's lease", async || {
            let lease = self.own_lease().await?;
            ensure!(lease["spec"]["holderIdentity"].as_str().is_some_and(|it| !it.is_empty()), "{lease}");
            Ok(())
        })
        .await?;
        Ok(hawser)
    }

    async fn own_lease(&self) -> Result<Value> {
        let leases = Api::<Lease>::namespaced(self.cluster.client(), "kube-system");
        Ok(json!(leases.get_opt(&format!("hawser-{}", C::DRIVER.replace('.', "-"))).await?))
    }

    async fn stand_down_order(&self) -> Result<Value> {
        Ok(self.own_lease().await?["metadata"]["annotations"]["hawser.dev/stand-down"].take())
    }

    /// Runs a command, which must exit with `code` and print all of `words`.
    async fn hawser_says(&self, args: &[&str], code: i32, words: &[&str]) -> Result<Outcome> {
        eprintln!("$ hawser {}", args.join(" "));
        expect(self.operator(args)?, code, words).await
    }

    /// All that the commands could change, but for leases, by kind and name.
    async fn objects(&self) -> Result<BTreeMap<String, Value>> {
        let mut objects = BTreeMap::new();
        for kind in [
            ApiResource::erase::<Deployment>(&()),
            ApiResource::erase::<StorageClass>(&()),
            ApiResource::erase::<PersistentVolumeClaim>(&()),
            ApiResource::erase::<PersistentVolume>(&()),
            ApiResource::erase::<VolumeAttachment>(&()),
        ] {
            let api = Api::<DynamicObject>::all_with(self.cluster.client(), &kind);
            for mut object in api.list(&ListParams::default()).await? {
                object.metadata.managed_fields = None;
                objects.insert(format!("{}/{}", kind.kind, object.name_any()), json!(object));
            }
        }
        Ok(objects)
    }

    async fn assert_nowhere(&self, words: &[&str]) -> Result<()> {
        for object in self.objects().await?.values().map(Value::to_string) {
            assert!(!words.iter().any(|word| object.contains(word)), "one of {words:?} is in {object}");
        }
        Ok(())
    }

    /// Kills the command as soon as `reached` succeeds.
    async fn interrupt(&self, args: &[&str], reached: impl AsyncFnMut() -> Result<()>) -> Result<()> {
        tokio::select! {
            outcome = self.operator(args)?.run() => bail!("it was to be killed, but ended with {}", outcome?),
            reached = wait_for("the moment to kill it", reached) => reached,
        }
    }
}

async fn expect(invocation: Invocation, code: i32, words: &[&str]) -> Result<Outcome> {
    let outcome = invocation.run().await?;
    eprintln!("{outcome}");
    for word in words {
        ensure!(outcome.stdout.contains(word) || outcome.stderr.contains(word), "no {word:?} in {outcome}");
    }
    outcome.exited(code)
}

async fn wait_for_leading(hawser: &Replica, is_leading: bool) -> Result<()> {
    hawser.wait_for_metric("hawser_leader", &[], |now| (now == 1.0) == is_leading).await.map(drop)
}
