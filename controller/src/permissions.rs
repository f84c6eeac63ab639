//! The RBAC check at start-up. It leaves out Secrets, so that the right to them can be granted by namespace.

use futures::future::try_join_all;
use hawser_provider::Driver;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::{Api, Client, api::PostParams};

use crate::{
    Settings,
    kube_api::{ApiError, timely},
    names::DriverNames,
};

const STORAGE: &str = "storage.k8s.io";
const COORDINATION: &str = "coordination.k8s.io";

#[derive(Clone, Default)]
struct Rule {
    group: &'static str,
    resource: &'static str,
    verbs: &'static [&'static str],
    name: Option<String>,
    namespace: Option<String>,
}

/// What the controller needs and may not do, each as a verb and a resource.
pub(crate) async fn missing(
    client: &Client,
    settings: &Settings,
    drivers: &[&Driver],
) -> Result<Vec<String>, ApiError> {
    let rules = rules(settings, drivers);
    let checks =
        rules.iter().flat_map(|rule| rule.verbs.iter().map(move |verb| unless_allowed(client, rule, verb)));
    Ok(try_join_all(checks).await?.into_iter().flatten().collect())
}

fn rules(settings: &Settings, drivers: &[&Driver]) -> Vec<Rule> {
    let rule = |group, resource, verbs| Rule { group, resource, verbs, ..Rule::default() };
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
        Rule {
            namespace: Some(settings.lease_namespace.clone()),
            ..rule(COORDINATION, "leases", &["create"])
        },
    ];
    if settings.cluster_id.is_none() {
        rules.push(Rule { name: Some("kube-system".into()), ..rule("", "namespaces", &["get"]) });
    }
    // By name, so that the controller need not be trusted with the leases of the control plane.
    for DriverNames { own_lease, sidecar_leases, .. } in
        drivers.iter().map(|driver| DriverNames::of(driver.name))
    {
        let namespace = Some(settings.lease_namespace.clone());
        rules.push(Rule {
            name: Some(own_lease),
            namespace,
            ..rule(COORDINATION, "leases", &["get", "update"])
        });
        let anywhere = rule(COORDINATION, "leases", &["get", "list", "update"]);
        rules.extend(sidecar_leases.map(|name| Rule { name: Some(name), ..anywhere.clone() }));
    }
    rules
}

async fn unless_allowed(client: &Client, rule: &Rule, verb: &str) -> Result<Option<String>, ApiError> {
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
    let spec =
        SelfSubjectAccessReviewSpec { resource_attributes: Some(wanted), non_resource_attributes: None };
    let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
    let answer = timely(Api::all(client.clone()).create(&PostParams::default(), &review)).await?;
    if answer.status.is_some_and(|status| status.allowed) {
        return Ok(None);
    }
    let name = rule.name.as_ref().map(|name| format!(" named {name}")).unwrap_or_default();
    let namespace = rule.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    Ok(Some(format!("{verb} {}{name}{namespace}", rule.resource)))
}
