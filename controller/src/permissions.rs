//! The RBAC check at start-up. It leaves out Secrets, so that the right to them can be granted by namespace.

use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec, SubjectAccessReview,
    SubjectAccessReviewSpec,
};
use kube::{Api, Client, api::PostParams};

use crate::{
    Settings,
    kube_api::{ApiError, timely},
    names::DriverNames,
};

const STORAGE: &str = "storage.k8s.io";
const COORDINATION: &str = "coordination.k8s.io";

#[derive(Clone, Debug, Default)]
pub struct Right {
    pub group: &'static str,
    pub resource: &'static str,
    pub verbs: &'static [&'static str],
    pub name: Option<String>,
    pub namespace: Option<String>,
}

/// Each as a verb and a resource.
pub(crate) async fn missing(
    client: &Client,
    account: Option<(&str, &str)>,
    rights: &[Right],
) -> Result<Vec<String>, ApiError> {
    let checks = rights
        .iter()
        .flat_map(|right| right.verbs.iter().map(move |verb| unless_allowed(client, account, right, verb)));
    Ok(try_join_all(checks).await?.into_iter().flatten().collect())
}

pub fn rights_of_controller(settings: &Settings, drivers: &[&str]) -> Vec<Right> {
    let rule = |group, resource, verbs| Right { group, resource, verbs, ..Right::default() };
    let mut rules = vec![
        rule("", "persistentvolumeclaims", &["get", "list", "watch", "patch"]),
        rule("", "persistentvolumeclaims/status", &["patch"]),
        rule("", "persistentvolumes", &["get", "list", "watch", "create", "patch", "delete"]),
        rule("", "nodes", &["get", "list", "watch", "patch"]),
        rule("", "events", &["create", "patch"]),
        rule(STORAGE, "storageclasses", &["list", "watch"]),
        rule(STORAGE, "csinodes", &["get", "list", "watch"]),
        rule(STORAGE, "volumeattachments", &["get", "list", "watch", "patch"]),
        rule(STORAGE, "volumeattachments/status", &["patch"]),
        Right {
            namespace: Some(settings.lease_namespace.clone()),
            ..rule(COORDINATION, "leases", &["create"])
        },
    ];
    if settings.cluster_id.is_none() {
        rules.push(Right { name: Some("kube-system".into()), ..rule("", "namespaces", &["get"]) });
    }
    // By name, so that the controller need not be trusted with the leases of the control plane.
    for DriverNames { own_lease, sidecar_leases, .. } in drivers.iter().map(|driver| DriverNames::of(driver))
    {
        let namespace = Some(settings.lease_namespace.clone());
        rules.push(Right {
            name: Some(own_lease),
            namespace,
            ..rule(COORDINATION, "leases", &["get", "update"])
        });
        let anywhere = rule(COORDINATION, "leases", &["get", "list", "update"]);
        rules.extend(sidecar_leases.map(|name| Right { name: Some(name), ..anywhere.clone() }));
    }
    rules
}

async fn unless_allowed(
    client: &Client,
    account: Option<(&str, &str)>,
    rule: &Right,
    verb: &str,
) -> Result<Option<String>, ApiError> {
    let (resource, subresource) = rule.resource.split_once('/').unwrap_or((rule.resource, ""));
    let wanted = ResourceAttributes {
        group: Some(rule.group.into()),
        resource: Some(resource.into()),
        subresource: Some(subresource.into()),
        verb: Some(verb.into()),
        name: rule.name.clone(),
        namespace: rule.namespace.clone(),
        ..ResourceAttributes::default()
    };
    let (resource_attributes, params) = (Some(wanted), PostParams::default());
    let answer = match account {
        None => {
            let spec = SelfSubjectAccessReviewSpec { resource_attributes, non_resource_attributes: None };
            let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
            timely(Api::all(client.clone()).create(&params, &review)).await?.status
        }
        Some((namespace, name)) => {
            let groups = [
                "system:authenticated".into(),
                "system:serviceaccounts".into(),
                format!("system:serviceaccounts:{namespace}"),
            ];
            let (user, groups) =
                (Some(format!("system:serviceaccount:{namespace}:{name}")), Some(groups.into()));
            let spec = SubjectAccessReviewSpec { resource_attributes, user, groups, ..Default::default() };
            let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
            timely(Api::all(client.clone()).create(&params, &review)).await?.status
        }
    };
    if answer.is_some_and(|status| status.allowed) {
        return Ok(None);
    }
    let name = rule.name.as_ref().map(|name| format!(" named {name}")).unwrap_or_default();
    let namespace = rule.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    Ok(Some(format!("{verb} {}{name}{namespace}", rule.resource)))
}
