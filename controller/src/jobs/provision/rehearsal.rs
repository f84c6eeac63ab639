//! Whether a class could serve any claim at all.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{decide, order::Order};
use crate::{
    cache::View,
    names,
    objects::{Claim, Class, Object},
    problem::Problem,
    records::Intent,
};

/// Some types are only small or only large, and some only for one kind of access.
const SIZES: [&str; 4] = ["100Gi", "10Gi", "1Ti", "16Ti"];
const USES: [(&str, &str); 2] = [("ReadWriteOnce", "Filesystem"), ("ReadWriteMany", "Block")];

/// Plans made-up claims until one is accepted, and returns its warnings. Otherwise the first one's refusal.
pub(crate) fn rehearse(
    view: View<'_>,
    class: &Class,
    attributes_class: &str,
    cluster_id: &str,
) -> Result<Vec<String>, Problem> {
    let plan = |size, (access, mode)| {
        let spec = json!({
            "storageClassName": class.name(),
            "volumeAttributesClassName": attributes_class,
            "accessModes": [access],
            "volumeMode": mode,
            "resources": {"requests": {"storage": size}},
        });
        let claim = Arc::new(made_up_claim(class, spec)?);
        let order = Order::new(view, &claim, cluster_id)?;
        Ok(decide::plan(view, &order, &Intent::first(&claim.metadata))?.warnings)
    };
    let mut others = USES.into_iter().flat_map(|usage| SIZES.map(|size| (size, usage))).skip(1);
    plan(SIZES[0], USES[0])
        .or_else(|refusal| others.find_map(|(size, usage)| plan(size, usage).ok()).ok_or(refusal))
}

/// It has every annotation that the class's secrets are named after.
fn made_up_claim(class: &Class, spec: Value) -> Result<Claim, Problem> {
    let templates = class.parameters.iter().filter(|(key, _)| key.starts_with(names::RESERVED));
    let tokens = templates.flat_map(|(_, template)| template.split("${pvc.annotations['").skip(1));
    let annotations = Value::from_iter(tokens.filter_map(|rest| Some((rest.split_once("']")?.0, "any"))));
    let uid = "00000000-0000-4000-8000-000000000000";
    let metadata = json!({"namespace": "default", "name": "any", "uid": uid, "annotations": annotations});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec}))
        .map_err(|error| Problem::Bug(error.to_string()))
}
