//! A VM from the inside.

use hawser_provider::{Enrolment, Error, Hardware, Locator, NodeFacts, NodeRules, Properties, Recognition};

use crate::{
    config::TOPOLOGY_PREFIX,
    ids::{self, Handle},
    provider::{DISK_UUID, DRIVER},
};

/// Four controllers of 15 disks, less the boot disk.
const USUAL_LIMIT: u32 = 59;

pub struct VsphereNode;

impl NodeRules for VsphereNode {
    fn driver(&self) -> &'static str {
        DRIVER
    }

    fn startup_taints(&self) -> &'static [&'static str] {
        &[]
    }

    fn is_told_its_place(&self) -> bool {
        true
    }

    fn enrol(&self, node: NodeFacts<'_>) -> Result<Enrolment, Error> {
        let machine = node.provider_id.and_then(ids::machine_in).ok_or_else(|| {
            Error::invalid(format!("node {} has no spec.providerID of the form vsphere://UUID", node.name))
                .advise("The vSphere cloud provider sets it")
        })?;
        let mut topology = node.labels.clone();
        topology.retain(|key, _| key.starts_with(TOPOLOGY_PREFIX));
        Ok(Enrolment {
            node_id: machine.to_string(),
            topology,
            machine: Some(machine),
            volume_limit: USUAL_LIMIT,
        })
    }

    fn locator(&self, handle: &str, published: &Properties) -> Result<Box<dyn Locator>, Error> {
        Handle::parse(handle)?;
        let wwn = published.get(DISK_UUID).and_then(|uuid| ids::wwn(uuid));
        let wwn =
            wwn.ok_or_else(|| Error::invalid(format!("the attachment has no {DISK_UUID} of 32 digits")))?;
        Ok(Box::new(Wwn(wwn)))
    }
}

struct Wwn(String);

impl Locator for Wwn {
    fn paths(&self) -> Vec<String> {
        vec![format!("disk/by-id/wwn-0x{}", self.0)]
    }

    fn recognize(&self, hardware: &Hardware) -> Recognition {
        let designated = hardware.designators.iter().find_map(|designator| designator.strip_prefix("naa."));
        match designated.or(hardware.serial.as_deref()) {
            Some(shown) if shown.eq_ignore_ascii_case(&self.0) => Recognition::Proven,
            Some(shown) => Recognition::Other(format!("WWN {shown}")),
            None => Recognition::Other("no WWN, as on a VM without disk.EnableUUID".into()),
        }
    }

    fn sought(&self) -> String {
        format!("WWN {}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UUID: &str = "42010a0b-0000-4000-8000-000000000001";

    #[test]
    fn only_the_published_wwn_proves_a_disk() {
        let published = [(DISK_UUID.into(), "6000C29a-0000-0000-0000-00000000000b".into())].into();
        let locator = VsphereNode.locator(UUID, &published).unwrap();
        assert_eq!(locator.paths(), ["disk/by-id/wwn-0x6000c29a00000000000000000000000b"]);
        let with =
            |designator: &str| Hardware { designators: vec![designator.into()], ..Hardware::default() };
        assert_eq!(locator.recognize(&with("naa.6000c29a00000000000000000000000b")), Recognition::Proven);
        for other in ["naa.6000c29a00000000000000000000000c", "text"] {
            assert!(matches!(locator.recognize(&with(other)), Recognition::Other(_)));
        }
        assert!(VsphereNode.locator(UUID, &[(DISK_UUID.into(), "../sda".into())].into()).is_err());
    }

    #[test]
    fn a_node_registers_its_bios_uuid_and_the_labels_that_the_vendor_gave_it() {
        let zone = (format!("{TOPOLOGY_PREFIX}k8s-zone"), "a".to_owned());
        let (labels, id) = ([zone.clone(), ("os".into(), "linux".into())].into(), UUID.to_uppercase());
        let enrol =
            |id: &str| VsphereNode.enrol(NodeFacts { name: "a", provider_id: Some(id), labels: &labels });
        let enrolment = enrol(&format!("vsphere://{id}")).unwrap();
        assert_eq!((&*enrolment.node_id, enrolment.topology), (UUID, [zone].into()));
        assert!(enrol("aws:///i-1").unwrap_err().cause.contains("providerID"));
    }
}
