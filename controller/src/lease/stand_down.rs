//! An operator's order, on Hawser's own lease, to leave a driver to another controller.

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::records::{self, STAND_DOWN};

/// It is for one driver, and holds wherever Hawser runs and whatever keeps its pods there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StandDown {
    /// Begin no new disk, and go on with all else.
    Finishing,
    /// Let go of the sidecars' leases.
    Stopped,
}

#[derive(Serialize, Deserialize)]
struct Order {
    stage: StandDown,
}

impl StandDown {
    /// An order that cannot be read still says that someone else may be acting.
    pub(crate) fn on(lease: &Lease) -> Option<Self> {
        let order = records::parse::<Order>(STAND_DOWN, lease.annotations().get(STAND_DOWN)?);
        Some(order.ok().flatten().map_or(Self::Stopped, |order| order.stage))
    }

    pub(super) fn put_on(self, lease: &mut Lease) {
        lease.annotations_mut().insert(STAND_DOWN.into(), self.encode());
    }

    pub(crate) fn encode(self) -> String {
        records::encode(&Order { stage: self })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn version_1_keeps_its_form_and_any_other_stops_hawser() {
        let read = |text: &str| {
            let lease = json!({"metadata": {"annotations": {STAND_DOWN: text}}});
            StandDown::on(&serde_json::from_value(lease).unwrap()).unwrap()
        };
        for stored in [r#"{"v":1,"stage":"finishing"}"#, r#"{"v":1,"stage":"stopped"}"#] {
            assert_eq!(read(stored).encode(), stored);
        }
        assert_eq!([read(r#"{"v":2,"stage":"finishing"}"#), read("yes")], [StandDown::Stopped; 2]);
        assert_eq!(StandDown::on(&Lease::default()), None);
    }
}
