//! Who would undo a change to a workload.

use kube::api::ObjectMeta;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Manager {
    pub name: String,
    /// If not, it undoes the change only when someone next runs it.
    pub reconciles: bool,
    pub advice: &'static str,
}

const IN_GIT: &str = "Have it leave this workload alone, or stop the controller there";
const TURN_OFF: &str = "Turn the platform's driver off, as the upgrade guide describes";

/// A label or annotation, the value that it must have if any, and whose it is.
const SIGNS: [(&str, &str, &str, &str); 11] = [
    (
        "app.kubernetes.io/managed-by",
        "EKS",
        "the EKS add-on",
        "Run aws eks delete-addon with --preserve, which leaves it running",
    ),
    ("kubernetes.azure.com/managedby", "", "AKS", TURN_OFF),
    ("addonmanager.kubernetes.io/mode", "Reconcile", "the platform's add-on manager", TURN_OFF),
    ("operator.openshift.io/spec-hash", "", "an OpenShift operator", "Set its ClusterCSIDriver to Unmanaged"),
    ("resources.gardener.cloud/origin", "", "Gardener", TURN_OFF),
    ("argocd.argoproj.io/tracking-id", "", "Argo CD", IN_GIT),
    ("argocd.argoproj.io/instance", "", "Argo CD", IN_GIT),
    ("kustomize.toolkit.fluxcd.io/name", "", "Flux", IN_GIT),
    ("helm.toolkit.fluxcd.io/name", "", "Flux", IN_GIT),
    ("kapp.k14s.io/app", "", "kapp", "Pause its App or PackageInstall"),
    ("objectset.rio.cattle.io/id", "", "Rancher", IN_GIT),
];

impl Manager {
    pub(crate) fn of(meta: &ObjectMeta) -> Option<Self> {
        let mark = |key: &str| meta.labels.iter().chain(&meta.annotations).find_map(|marks| marks.get(key));
        let signed = SIGNS
            .into_iter()
            .find(|(key, value, ..)| mark(key).is_some_and(|it| value.is_empty() || it == value));
        if let Some((.., name, advice)) = signed {
            return Some(Self { name: name.into(), reconciles: true, advice });
        }
        if let Some(owner) = meta.owner_references.iter().flatten().next() {
            let name = format!("the operator of {} {}", owner.kind, owner.name);
            return Some(Self {
                name,
                reconciles: true,
                advice: "Have that operator leave the driver alone, or stop it",
            });
        }
        let name = match (mark("meta.helm.sh/release-name"), mark("addon.kops.k8s.io/name")) {
            (Some(release), _) => format!("the Helm release {release}"),
            (None, Some(_)) => "kOps".into(),
            (None, None) => return None,
        };
        Some(Self {
            name,
            reconciles: false,
            advice: "Stop the controller there too, or its next update starts it again",
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn whoever_reconciles_a_workload_outranks_helm() {
        let manager = |meta| Manager::of(&from_value(meta).unwrap()).map(|it| (it.name, it.reconciles));
        let helm = json!({"meta.helm.sh/release-name": "csi"});
        let owner = json!({"apiVersion": "csi.ceph.io/v1", "kind": "Driver", "name": "rbd", "uid": "1"});
        let by = |name: &str| json!({"annotations": helm, "labels": {"app.kubernetes.io/managed-by": name}});
        assert_eq!(manager(by("Helm")), Some(("the Helm release csi".into(), false)));
        assert_eq!(manager(by("EKS")), Some(("the EKS add-on".into(), true)));
        assert_eq!(
            manager(json!({"ownerReferences": [owner]})),
            Some(("the operator of Driver rbd".into(), true))
        );
        assert_eq!(manager(json!({"labels": {"addonmanager.kubernetes.io/mode": "EnsureExists"}})), None);
    }
}
