//! The rules for a node plugin on EC2.

mod layout;
mod limit;
mod locator;

use hawser_provider::{
    Enrolment, Error, Layout, Locator, NodeFacts, NodeIdentity, NodeRules, Properties, Segment, ZONE_LABEL,
};

use self::locator::BySerial;
use crate::{ids, placement, provider::DRIVER};

const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
/// The vendor's labeler writes these two, where it runs. The root volume is not among the volumes.
const INTERFACES: &str = "ebs.csi.aws.com/enis-count";
const OTHER_VOLUMES: &str = "ebs.csi.aws.com/non-csi-ebs-volumes-count";

/// The VPC network plugin keeps a spare interface attached.
const USUAL_INTERFACES: u16 = 2;

/// Amazon EBS, as an instance sees it.
#[derive(Clone, Copy, Debug, Default)]
pub struct EbsNode;

impl NodeRules for EbsNode {
    fn driver(&self) -> &'static str {
        DRIVER.name
    }

    fn startup_taints(&self) -> &'static [&'static str] {
        &["ebs.csi.aws.com/agent-not-ready"]
    }

    fn enrol(&self, node: NodeFacts<'_>) -> Result<Enrolment, Error> {
        let lacks = |what: String| {
            Error::invalid(format!("Node {} has no {what}", node.name))
                .advise("The cloud controller manager sets it. Check that it runs.")
        };
        let provider_id = node.provider_id.filter(|id| !id.is_empty());
        let provider_id = provider_id.ok_or_else(|| lacks("spec.providerID".into()))?;
        let machine = ids::machine_id(NodeIdentity { provider_id: Some(provider_id), ..Default::default() })?;
        let topology = placement::of_node(node.labels).ok_or_else(|| lacks(format!("label {ZONE_LABEL}")))?;
        let kind = node.labels.get(INSTANCE_TYPE).ok_or_else(|| lacks(format!("label {INSTANCE_TYPE}")))?;
        Ok(Enrolment {
            node_id: machine.to_string(),
            topology,
            machine: Some(machine),
            volume_limit: volume_limit(kind, node.labels),
        })
    }

    fn locator(&self, handle: &str, published: &Properties) -> Result<Box<dyn Locator>, Error> {
        Ok(Box::new(BySerial::new(handle, published)?))
    }

    fn layout(&self, attributes: &Properties) -> Result<Layout, Error> {
        layout::read(attributes)
    }

    /// An encrypted volume decrypts blocks that nobody wrote.
    fn new_disks_may_be_noise(&self) -> bool {
        true
    }
}

fn volume_limit(instance_type: &str, labels: &Segment) -> u32 {
    let count = |key| labels.get(key).and_then(|count| count.parse::<u16>().ok());
    let slots = limit::at_least(instance_type).slots(count(INTERFACES).unwrap_or(USUAL_INTERFACES).into());
    let taken = 1 + u32::from(count(OTHER_VOLUMES).unwrap_or(0));
    slots.saturating_sub(taken).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::map;

    const ZONE: (&str, &str) = ("topology.kubernetes.io/zone", "us-east-1a");
    const TYPE: (&str, &str) = (INSTANCE_TYPE, "m5.large");
    const ID: Option<&str> = Some("aws:///us-east-1a/i-0a1b");

    fn enrol(provider_id: Option<&str>, labels: &[(&str, &str)]) -> Result<Enrolment, Error> {
        EbsNode.enrol(NodeFacts { name: "ip-10-0-0-1", provider_id, labels: &map(labels) })
    }

    #[test]
    fn a_node_registers_as_under_the_vendors_plugin() {
        let node = enrol(ID, &[ZONE, TYPE, ("topology.k8s.aws/zone-id", "use1-az1")]).unwrap();
        let topology = [ZONE, ("topology.ebs.csi.aws.com/zone", ZONE.1), ("kubernetes.io/os", "linux")];
        assert_eq!((node.node_id.as_str(), node.topology), ("i-0a1b", map(&topology)));
        assert_eq!((node.machine.unwrap().as_str(), node.volume_limit), ("i-0a1b", 25));
    }

    #[test]
    fn an_outpost_is_registered_only_with_all_of_its_labels() {
        let labels = [
            ZONE,
            TYPE,
            ("topology.ebs.csi.aws.com/partition", "aws"),
            ("topology.ebs.csi.aws.com/region", "us-east-1"),
            ("topology.ebs.csi.aws.com/account-id", "111122223333"),
            ("topology.ebs.csi.aws.com/outpost-id", "op-1"),
        ];
        let topology = enrol(ID, &labels).unwrap().topology;
        assert!(labels[2..].iter().all(|(key, value)| topology[*key] == *value), "{topology:?}");
        assert_eq!(enrol(ID, &labels[..5]).unwrap().topology.len(), 3);
    }

    #[test]
    fn what_a_node_lacks_is_named() {
        for (outcome, named) in [
            (enrol(None, &[ZONE, TYPE]), "spec.providerID"),
            (enrol(Some("kind://docker/a"), &[ZONE, TYPE]), "kind://docker/a"),
            (enrol(ID, &[TYPE]), ZONE.0),
            (enrol(ID, &[ZONE]), TYPE.0),
        ] {
            assert!(outcome.unwrap_err().cause.contains(named), "{named}");
        }
    }

    #[test]
    fn the_labelers_counts_take_slots_but_never_all() {
        let labels = map(&[(INTERFACES, "4"), (OTHER_VOLUMES, "2")]);
        let limits = ["m5.large", "m7i.large", "d3.8xlarge"].map(|kind| volume_limit(kind, &labels));
        assert_eq!(limits, [21, 29, 1]);
    }
}
