//! What tenants do with their claims' labels.

use hawser_mock_apiserver::Kind;
use serde_json::json;

use super::Workload;
use crate::{
    cloud::UNFIT_VALUE,
    options::{COPIED_LABELS, OWNER},
    world::State,
};

impl Workload {
    /// There are few values, so that a label often goes back to what a stale read shows.
    pub(super) fn change_label(&mut self, State { dice, cluster, .. }: &mut State) -> Option<String> {
        let name = dice.pick(cluster.claims.keys())?;
        let [usual, other] = COPIED_LABELS;
        let key = dice.one_of([usual, usual, usual, other, OWNER, "unlisted"]);
        let value = dice.one_of([Some("red"), Some("red"), Some("blue"), Some(UNFIT_VALUE), None, None]);
        let patch = json!({"metadata": {"labels": {key: value}}});
        self.kubernetes.api.patch(Kind::Claim, &format!("default/{name}"), patch).ok()?;
        Some(format!("gives claim {name} the label {key}={value:?}"))
    }
}
