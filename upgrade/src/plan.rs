//! `hawser upgrade plan`.

use std::collections::BTreeSet;

use anyhow::Result;
use hawser_controller::{
    Settings,
    inspect::{Actor, Fitness, Inspector, Leadership, Remark, Right, lacking_rights, rights_of_controller},
};
use hawser_provider::{Outline, SecretName};
use serde::Serialize;
use serde_json::json;

use crate::{Values, Vendor, VendorController, Workload, Workloads, api::steady_leadership};

/// Past this many, Secrets are taken to be the tenants', in any namespace.
const MOST_SECRET_NAMESPACES: usize = 5;
/// An account with no binding at all lacks dozens.
const MOST_RIGHTS_NAMED: usize = 6;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Plan {
    pub driver: &'static str,
    pub provider: &'static str,
    /// The vendor's, if it is in the cluster.
    pub controller: Option<VendorController>,
    pub leadership: Leadership,
    #[serde(flatten)]
    pub fitness: Fitness,
    /// Where to install Hawser, so that it can use what `values` name.
    pub namespace: Option<String>,
    pub values: Values,
}

impl Plan {
    pub async fn make(
        inspector: &Inspector,
        workloads: &Workloads,
        vendor: &Vendor,
        outline: &Outline,
    ) -> Result<Self> {
        let driver = outline.driver.name;
        let controller = VendorController::find(workloads, vendor, driver)?;
        let mut plan = Self {
            driver,
            provider: vendor.provider,
            leadership: steady_leadership(inspector, driver).await?,
            fitness: inspector.fitness(driver).await,
            namespace: controller.as_ref().map(|controller| controller.source.namespace()),
            controller,
            values: Values::default(),
        };
        plan.values.set(&format!("providers.{}.enabled", vendor.provider), json!(true));
        plan.judge_controller(vendor, outline);
        plan.name_secrets(vendor, outline);
        for hawser in workloads.of_hawser().filter(|hawser| serves(hawser, vendor)) {
            plan.check_rights(inspector, hawser).await;
        }
        Ok(plan)
    }

    fn judge_controller(&mut self, vendor: &Vendor, outline: &Outline) {
        let Fitness { blockers, warnings, .. } = &mut self.fitness;
        if self.leadership.acting == Actor::Both {
            let text = "Hawser and the vendor's controller both act. Stop Hawser, and add the \
                vendor's namespace to controller.sidecarNamespaces";
            blockers.push(Remark::new(self.driver, text));
        }
        let doubt = doubt_about(&self.leadership, self.controller.as_ref());
        if let Some(doubt) = doubt {
            // What only looks like the controller must not supply the values.
            return blockers.push(Remark::new(self.driver, doubt));
        }
        let Some(controller) = &self.controller else {
            if self.leadership.acting == Actor::Vendor {
                let text = "its controller is no workload of this cluster, so the platform runs it, \
                    as AKS and GKE do. Turn the platform's driver off, as the upgrade guide \
                    describes";
                blockers.push(Remark::new(self.driver, text));
            }
            return;
        };
        let (values, lost) = Values::of(vendor, controller);
        self.values.merge(values);
        self.values.set("controller.awaitUpgrade", json!(true));
        blockers.extend(controller.blockers());
        warnings.extend(controller.warnings(&outline.driver));
        warnings.extend(lost.into_iter().map(|text| Remark::new(&controller.workload, text)));
    }

    fn name_secrets(&mut self, vendor: &Vendor, outline: &Outline) {
        // A provider that attaches nothing may write a Secret beside each claim, and so keeps the chart's default.
        if outline.driver.takes_secrets
            && (outline.attaches || outline.has_gate)
            && let Some(namespaces) = secret_namespaces(&self.fitness)
        {
            self.values.set(&format!("providers.{}.secretNamespaces", vendor.provider), json!(namespaces));
        }
    }

    async fn check_rights(&mut self, inspector: &Inspector, hawser: &Workload) {
        let (namespace, account) =
            (hawser.namespace(), hawser.pod().service_account_name.unwrap_or_else(|| "default".into()));
        let mut settings = Settings::default();
        settings.lease_namespace =
            self.leadership.of_hawser().map_or(&namespace, |lease| &lease.namespace).clone();
        // With an ID of its own it needs no right to read one, and a controller that lacks the right says so.
        settings.cluster_id = Some(String::new());
        let mut rights = rights_of_controller(&settings, &[self.driver]);
        rights.extend(self.fitness.secrets.iter().map(|SecretName { namespace, name }| Right {
            resource: "secrets",
            verbs: &["get"],
            name: Some(name.clone()),
            namespace: Some(namespace.clone()),
            ..Right::default()
        }));
        match lacking_rights(inspector.client(), Some((&namespace, &account)), &rights).await {
            Ok(lacking) if lacking.is_empty() => {}
            Ok(lacking) => {
                let (named, others) = lacking.split_at(lacking.len().min(MOST_RIGHTS_NAMED));
                let others = if others.is_empty() {
                    String::new()
                } else {
                    format!(", and lacks {} more rights", others.len())
                };
                let text = format!(
                    "its ServiceAccount may not {}{others}. Upgrade its release with the plan's values",
                    named.join(", ")
                );
                self.fitness.blockers.push(Remark::new(hawser, text));
            }
            Err(error) => inspector.miss(format!("the rights of {hawser}: {error}")),
        }
    }
}

/// Whoever may create a Lease or a Deployment can imitate a controller. So the steps go only by leases that fit.
pub(crate) fn doubt_about(leadership: &Leadership, controller: Option<&VendorController>) -> Option<String> {
    const ADVICE: &str = "If that is no controller's, leave it out with --lease-namespaces";
    if let several @ [_, _, ..] = &leadership.namespaces_of_hawser()[..] {
        return Some(format!("Hawser's lease is held in {}. {ADVICE}", several.join(" and in ")));
    }
    let controller = controller?;
    let (held, expected) = (leadership.namespaces_of_vendor(), controller.lease_namespaces());
    if let Some(stray) = held.iter().find(|namespace| !expected.contains(**namespace)) {
        return Some(format!(
            "a sidecar's lease is held in {stray}, where {} keeps none. {ADVICE}",
            controller.workload
        ));
    }
    (controller.is_stopped && controller.record.is_none() && !held.is_empty()).then(|| {
        format!(
            "{} is stopped, yet its leases are held. Wait for them to expire. If they \
            do not, the platform runs the controller",
            controller.workload
        )
    })
}

/// Whether a controller of Hawser's is told to serve the provider.
fn serves(hawser: &Workload, vendor: &Vendor) -> bool {
    let pod = hawser.pod();
    pod.containers.iter().any(|container| {
        let program = crate::vendor::Invocation::of(container, &pod);
        let lists = program
            .all_of("provider")
            .iter()
            .map(String::as_str)
            .chain(program.plain_variable("HAWSER_PROVIDER"));
        lists.flat_map(|list| list.split(',')).any(|name| name.trim() == vendor.provider)
    })
}

/// Where the controller has to read Secrets. `None` if nothing names one.
fn secret_namespaces(fitness: &Fitness) -> Option<BTreeSet<&str>> {
    let named = BTreeSet::from_iter(fitness.secrets.iter().map(|secret| secret.namespace.as_str()));
    if fitness.has_templated_secrets || named.len() > MOST_SECRET_NAMESPACES {
        return Some(["*"].into());
    }
    Some(named).filter(|named| !named.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_templated_secret_can_be_anywhere_even_before_a_volume_names_it() {
        let mut fitness = Fitness::default();
        assert_eq!(secret_namespaces(&fitness), None);
        fitness.has_templated_secrets = true;
        assert_eq!(secret_namespaces(&fitness), Some(["*"].into()));
    }
}
