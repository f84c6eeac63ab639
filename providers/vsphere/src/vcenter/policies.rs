//! Storage policies.

use std::collections::BTreeSet;

use hawser_provider::{Call, Error};

use super::{
    VCenter,
    inventory::Datastore,
    methods::{CHECK_POLICY, LIST_POLICIES, POLICY_SERVICE, READ_POLICIES},
    xml::{Ref, Xml},
};

impl VCenter {
    /// The policy's ID, and those of `datastores` that can honour it.
    pub(crate) async fn policy(
        &self,
        call: Call<'_>,
        name: &str,
        datastores: &[&Datastore],
    ) -> Result<(String, BTreeSet<Ref>), Error> {
        let instance = Ref::new("PbmServiceInstance", "ServiceInstance");
        let content = self.ask(call, &POLICY_SERVICE, |_| Xml::on(&instance)).await?;
        let part = |name: &str| {
            let part = content.reference(&format!("returnval/{name}"));
            part.map(|part| Xml::on(&part)).ok_or_else(|| self.garbled(&format!("it names no {name}")))
        };
        let id = self.policy_id(call, part("profileManager")?, name).await?;

        let hub = |xml: Xml, Datastore { reference, .. }: &Datastore| {
            xml.nest("hubsToSearch", Xml::new().text("hubType", &reference.kind).text("hubId", &reference.id))
        };
        let question = part("placementSolver")?.each(datastores.iter().copied(), hub).typed(
            "placementSubjectRequirement",
            "PbmPlacementCapabilityProfileRequirement",
            Xml::new().nest("profileId", Xml::new().text("uniqueId", &id)),
        );
        let verdicts = self.ask(call, &CHECK_POLICY, |_| question.clone()).await?;
        let fitting = verdicts.all("returnval").filter(|verdict| verdict.at("error").is_none());
        Ok((
            id,
            fitting.filter_map(|verdict| Some(Ref::new("Datastore", verdict.text("hub/hubId")?))).collect(),
        ))
    }

    async fn policy_id(&self, call: Call<'_>, manager: Xml, name: &str) -> Result<String, Error> {
        let storage = manager.clone().nest("resourceType", Xml::new().text("resourceType", "STORAGE"));
        let listed = self
            .ask(call, &LIST_POLICIES, |_| storage.clone().text("profileCategory", "REQUIREMENT"))
            .await?;
        let ids = Vec::from_iter(listed.all("returnval").filter_map(|id| id.text("uniqueId")));
        let missing =
            || Error::invalid(format!("vCenter {} has no storage policy named {name:?}", self.host()));
        if ids.is_empty() {
            return Err(missing());
        }
        let all = manager.each(ids, |xml, id| xml.nest("profileIds", Xml::new().text("uniqueId", id)));
        let policies = self.ask(call, &READ_POLICIES, |_| all.clone()).await?;
        let policy = policies.all("returnval").find(|policy| policy.text("name") == Some(name));
        policy.and_then(|policy| policy.text("profileId/uniqueId")).map(Into::into).ok_or_else(missing)
    }
}
