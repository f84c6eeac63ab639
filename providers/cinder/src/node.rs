//! The rules for a node plugin on a Nova server.

use hawser_provider::{
    BETA_ZONE_LABEL, Enrolment, Error, Hardware, Layout, Locator, NodeFacts, NodeIdentity, NodeRules,
    Properties, Recognition, Segment, ZONE_LABEL,
};

use crate::{
    ids::Uuid,
    plan::ZONE,
    provider::{DRIVER, RESIZE_REQUIRED},
};

/// The driver's own comes first, since kubelet refuses a registration that would change it.
const ZONE_LABELS: [&str; 3] = [ZONE, ZONE_LABEL, BETA_ZONE_LABEL];
/// All that virtio-blk has room for, and all that older QEMUs put in a SCSI designator.
const SHORT_SERIAL: usize = 20;

/// Cinder volumes, as a server sees them.
#[derive(Clone, Debug)]
pub struct CinderNode {
    /// The vendor's `--with-topology`.
    pub with_topology: bool,
    /// The vendor's `--additional-topology`.
    pub additional_topology: Segment,
}

impl NodeRules for CinderNode {
    fn driver(&self) -> &'static str {
        DRIVER
    }

    fn startup_taints(&self) -> &'static [&'static str] {
        &[]
    }

    fn enrol(&self, node: NodeFacts<'_>) -> Result<Enrolment, Error> {
        let lacks = |what: &str| {
            Error::invalid(format!("Node {} has no {what}", node.name))
                .advise("The cloud controller manager sets it. Check that it runs.")
        };
        let server = Uuid::of_node(NodeIdentity { provider_id: node.provider_id, ..Default::default() })
            .map_err(|_| lacks("spec.providerID of the form openstack:///UUID"))?;
        let mut topology = Segment::new();
        if self.with_topology {
            let zone =
                ZONE_LABELS.iter().find_map(|key| node.labels.get(*key).filter(|zone| !zone.is_empty()));
            let zone = zone.ok_or_else(|| lacks(&format!("label {}", ZONE_LABELS[1])))?;
            topology.insert(ZONE.into(), zone.clone());
            topology.extend(self.additional_topology.clone());
        }
        Ok(Enrolment {
            node_id: server.to_string(),
            topology,
            machine: Some(server.machine_id()),
            volume_limit: 0,
        })
    }

    /// The published `DevicePath` is only Nova's guess, and is never looked at.
    fn locator(&self, handle: &str, _published: &Properties) -> Result<Box<dyn Locator>, Error> {
        Ok(Box::new(BySerial(Uuid::volume(handle)?)))
    }

    fn layout(&self, attributes: &Properties) -> Result<Layout, Error> {
        Ok(Layout { is_copy: attributes.contains_key(RESIZE_REQUIRED), ..Layout::default() })
    }
}

/// KVM gives a disk its volume's ID as the serial, and VMware as the WWN.
struct BySerial(Uuid);

impl BySerial {
    fn hex(&self) -> String {
        self.0.as_str().replace('-', "")
    }
}

impl Locator for BySerial {
    fn paths(&self) -> Vec<String> {
        let serials = [&self.0.as_str()[..SHORT_SERIAL], self.0.as_str()];
        let links =
            |serial| ["virtio-", "scsi-0QEMU_QEMU_HARDDISK_"].map(|bus| format!("disk/by-id/{bus}{serial}"));
        serials.into_iter().flat_map(links).chain([format!("disk/by-id/wwn-0x{}", self.hex())]).collect()
    }

    fn recognize(&self, hardware: &Hardware) -> Recognition {
        let names = hardware.serial.iter().chain(&hardware.designators).filter(|name| !name.is_empty());
        let names = Vec::from_iter(names.map(|name| name.to_ascii_lowercase()));
        // A whole ID settles it, whatever a shortened one beside it says.
        if let Some(id) = names.iter().find_map(|name| Uuid::parse(name)) {
            return if id == self.0 {
                Recognition::Proven
            } else {
                Recognition::Other(format!("serial {id}"))
            };
        }
        let is_ours = |name: &String| match name.strip_prefix("naa.") {
            Some(wwn) => wwn == self.hex(),
            None => name.len() >= SHORT_SERIAL && self.0.as_str().starts_with(name.as_str()),
        };
        match names.first() {
            _ if names.iter().any(is_ours) => Recognition::Proven,
            Some(name) => Recognition::Other(format!("serial {name}")),
            None => Recognition::Other("no serial".into()),
        }
    }

    fn sought(&self) -> String {
        format!("serial {}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{SERVER, VOLUME, map};

    fn node() -> CinderNode {
        CinderNode { with_topology: true, additional_topology: map(&[("region", "one")]) }
    }

    fn enrol(node: &CinderNode, labels: &[(&str, &str)]) -> Result<Enrolment, Error> {
        let id = format!("openstack:///{SERVER}");
        node.enrol(NodeFacts { name: "a", provider_id: Some(&id), labels: &map(labels) })
    }

    #[test]
    fn a_node_registers_as_under_the_vendors_plugin() {
        let enrolled = enrol(&node(), &[(ZONE_LABELS[1], "az1")]).unwrap();
        assert_eq!((&*enrolled.node_id, enrolled.volume_limit), (SERVER, 0));
        assert_eq!(enrolled.topology, map(&[(ZONE, "az1"), ("region", "one")]));
        assert_eq!(enrol(&node(), &[(ZONE_LABELS[1], "az1"), (ZONE, "old")]).unwrap().topology[ZONE], "old");
        assert!(enrol(&node(), &[]).unwrap_err().cause.contains(ZONE_LABELS[1]));
        assert_eq!(enrol(&CinderNode { with_topology: false, ..node() }, &[]).unwrap().topology, map(&[]));
    }

    #[test]
    fn c45_a_shortened_serial_proves_the_disk_and_a_reported_path_does_not() {
        let locator = node().locator(VOLUME, &map(&[("DevicePath", "/dev/vdb")])).unwrap();
        assert!(locator.paths().iter().all(|path| path.starts_with("disk/by-id/")));
        let (short, wwn) = (&VOLUME[..20], format!("naa.{}", VOLUME.replace('-', "")));
        let twin = format!("{}0", &VOLUME[..35]);
        for (serial, designator, is_ours) in [
            (Some(short), None, true),
            (Some(VOLUME), Some(short), true),
            (None, Some(short), true),
            (None, Some(&*wwn), true),
            (Some(&*twin), Some(short), false),
            (Some(&VOLUME[..19]), None, false),
            (Some(&SERVER[..20]), None, false),
            (Some(""), None, false),
            (None, None, false),
        ] {
            let disk = Hardware {
                name: "vdb".into(),
                serial: serial.map(Into::into),
                designators: Vec::from_iter(designator.map(Into::into)),
                ..Hardware::default()
            };
            match locator.recognize(&disk) {
                Recognition::Other(_) => assert!(!is_ours, "{disk:?}"),
                found => assert!(is_ours && found == Recognition::Proven, "{disk:?}"),
            }
        }
    }

    #[test]
    fn a_copy_that_the_vendor_made_is_never_formatted() {
        assert!(node().layout(&map(&[(RESIZE_REQUIRED, "true")])).unwrap().is_copy);
        assert!(!node().layout(&map(&[])).unwrap().is_copy);
    }
}
