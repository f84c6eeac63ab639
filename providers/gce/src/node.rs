//! The rules for a node plugin on a Compute Engine instance.

use hawser_provider::{
    Enrolment, Error, Hardware, Layout, Locator, NodeFacts, NodeIdentity, NodeRules, Properties, Recognition,
};
use serde::Deserialize;

use crate::{
    ids::{self, Resource},
    machine_type,
    plan::ZONE,
    provider::{DATA_CACHE, DRIVER},
};

/// Local SSDs have other models, and device names that a disk could have too.
const SCSI_MODEL: &str = "PersistentDisk";
const NVME_MODEL: &str = "nvme_card-pd";

/// GCE Persistent Disk and Hyperdisk, as an instance sees them.
#[derive(Clone, Copy, Debug, Default)]
pub struct PersistentDiskNode;

impl NodeRules for PersistentDiskNode {
    fn driver(&self) -> &'static str {
        DRIVER.name
    }

    fn startup_taints(&self) -> &'static [&'static str] {
        &["pd.csi.storage.gke.io/not-ready"]
    }

    fn enrol(&self, node: NodeFacts<'_>) -> Result<Enrolment, Error> {
        let lacks = |what: &str| {
            Error::invalid(format!("Node {} has no {what}", node.name))
                .advise("The cloud controller manager sets it. Check that it runs.")
        };
        let machine = ids::machine_id(NodeIdentity { provider_id: node.provider_id, ..Default::default() })
            .map_err(|_| lacks("spec.providerID of the form gce://PROJECT/ZONE/NAME"))?;
        let zone = Resource::instance(&machine)?.site.location.name().to_owned();
        let kind = machine_type::LABELS.iter().find_map(|key| node.labels.get(*key));
        let kind = kind.ok_or_else(|| lacks(&format!("label {}", machine_type::LABELS[0])))?;
        Ok(Enrolment {
            node_id: machine.to_string(),
            topology: [(ZONE.into(), zone)].into(),
            machine: Some(machine),
            volume_limit: machine_type::labelled_limit(kind, node.labels)
                .unwrap_or_else(|| machine_type::slots(kind) - 1),
        })
    }

    fn locator(&self, handle: &str, _published: &Properties) -> Result<Box<dyn Locator>, Error> {
        Ok(Box::new(ByDeviceName(ids::device_name_in(handle)?)))
    }

    fn layout(&self, attributes: &Properties) -> Result<Layout, Error> {
        let attribute = |key: &str| attributes.get(key).filter(|value| !value.is_empty());
        // Mounting without the cache could miss writes that only the cache has.
        if let Some(key) = DATA_CACHE.into_iter().find(|key| attribute(key).is_some()) {
            return Err(Error::invalid(format!(
                "volume attribute {key} is set, but Hawser's node plugin has no data cache"
            ))
            .advise("Use the vendor's node plugin on the nodes that mount this volume."));
        }
        let partition = attribute("partition").map(|text| {
            text.parse().map_err(|_| {
                Error::invalid(format!(
                    "volume attribute partition is {text:?}, but must be a partition's number"
                ))
            })
        });
        Ok(Layout { partition: partition.transpose()?.filter(|&number| number > 0), ..Layout::default() })
    }
}

/// A disk shows the device name that it was attached under, which both controllers derive from its own.
struct ByDeviceName(String);

impl Locator for ByDeviceName {
    fn paths(&self) -> Vec<String> {
        ["google-", "scsi-0Google_PersistentDisk_"]
            .map(|prefix| format!("disk/by-id/{prefix}{}", self.0))
            .into()
    }

    fn recognize(&self, hardware: &Hardware) -> Recognition {
        let names = device_names(hardware);
        match names.first() {
            _ if names.contains(&self.0) => Recognition::Proven,
            Some(name) => Recognition::Other(format!("device name {name}")),
            None => Recognition::Other("no persistent disk's device name".into()),
        }
    }

    fn sought(&self) -> String {
        format!("device name {}", self.0)
    }

    fn needs_nvme_vendor_data(&self, hardware: &Hardware) -> bool {
        hardware.model.as_deref() == Some(NVME_MODEL)
    }
}

fn device_names(disk: &Hardware) -> Vec<String> {
    #[derive(Deserialize)]
    struct VendorData {
        device_name: String,
    }

    // A WWN is no device name.
    let names: Vec<_> = disk.designators.iter().filter(|name| !name.starts_with("naa.")).cloned().collect();
    match disk.model.as_deref() {
        Some(SCSI_MODEL) if names.is_empty() => {
            disk.serial.iter().filter(|serial| !serial.is_empty()).cloned().collect()
        }
        Some(SCSI_MODEL) => names,
        Some(NVME_MODEL) => {
            let data = disk.nvme_vendor_data.as_deref().and_then(|json| serde_json::from_str(json).ok());
            data.map(|VendorData { device_name }| device_name).into_iter().collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::map;

    const ID: Option<&str> = Some("gce://acme/us-east1-b/vm");
    const TYPE: &str = "node.kubernetes.io/instance-type";
    const OVERRIDE: &str = "node-restriction.kubernetes.io/gke-volume-attach-limit-override";

    fn enrol(provider_id: Option<&str>, labels: &[(&str, &str)]) -> Result<Enrolment, Error> {
        PersistentDiskNode.enrol(NodeFacts { name: "node", provider_id, labels: &map(labels) })
    }

    fn locator(place: &str, name: &str) -> Result<Box<dyn Locator>, Error> {
        PersistentDiskNode.locator(&format!("projects/UNSPECIFIED/{place}/disks/{name}"), &map(&[]))
    }

    fn disk(model: &str, says: &str) -> Hardware {
        Hardware {
            model: Some(model.into()),
            designators: vec![says.into()],
            nvme_vendor_data: Some(format!(r#"{{"device_name":"{says}","disk_type":"PERSISTENT"}}"#)),
            ..Hardware::default()
        }
    }

    #[test]
    fn a_node_registers_as_under_the_vendors_plugin() {
        let node = enrol(ID, &[(TYPE, "n2-standard-4"), ("disk-type.gke.io/pd-ssd", "true")]).unwrap();
        assert_eq!(node.node_id, "projects/acme/zones/us-east1-b/instances/vm");
        assert_eq!(node.machine.unwrap().as_str(), node.node_id);
        assert_eq!((node.topology, node.volume_limit), (map(&[("topology.gke.io/zone", "us-east1-b")]), 127));
    }

    #[test]
    fn a_label_in_range_overrides_the_limit_of_all_but_shared_cores() {
        for (kind, label, limit) in [
            ("n4-standard-2", "31", 31),
            ("n4-standard-2", "1", 1),
            ("n4-standard-2", "0", 15),
            ("n4-standard-2", "128", 15),
            ("n4-standard-2", "many", 15),
            ("e2-small", "31", 15),
        ] {
            assert_eq!(enrol(ID, &[(TYPE, kind), (OVERRIDE, label)]).unwrap().volume_limit, limit, "{label}");
        }
    }

    #[test]
    fn what_a_node_lacks_is_named() {
        for id in [None, Some("gce://acme/vm"), Some("aws:///us-east-1a/i-1")] {
            assert!(enrol(id, &[(TYPE, "e2-small")]).unwrap_err().cause.contains("spec.providerID"));
        }
        assert!(enrol(ID, &[]).unwrap_err().cause.contains(TYPE));
    }

    #[test]
    fn the_handle_gives_the_paths_and_cannot_lead_out_of_dev() {
        assert_eq!(
            locator("regions/us-east1", "d").unwrap().paths(),
            ["disk/by-id/google-d_regional", "disk/by-id/scsi-0Google_PersistentDisk_d_regional"]
        );
        for place in ["zones/us-east1-b", "zones/UNSPECIFIED", "zones/multi-zone"] {
            assert_eq!(locator(place, "d").unwrap().sought(), "device name d");
        }
        for (place, name) in [("zones/z", ".."), ("zones/z", "a/../b"), ("zones/z", ""), ("global/z", "d")] {
            assert!(locator(place, name).is_err(), "{place} {name}");
        }
    }

    #[test]
    fn only_a_persistent_disk_with_the_whole_name_is_the_volume() {
        let locator = locator("zones/us-east1-b", "data").unwrap();
        let by_serial = Hardware {
            designators: vec!["naa.5000000000000001".into()],
            serial: Some("data".into()),
            ..disk(SCSI_MODEL, "")
        };
        for disk in [disk(SCSI_MODEL, "data"), disk(NVME_MODEL, "data"), by_serial] {
            assert_eq!(locator.recognize(&disk), Recognition::Proven, "{disk:?}");
        }
        for disk in [
            disk(SCSI_MODEL, "data_regional"),
            disk(NVME_MODEL, "data-2"),
            disk("EphemeralDisk", "data"),
            disk("nvme_card", "data"),
            Hardware { nvme_vendor_data: None, ..disk(NVME_MODEL, "data") },
            Hardware { nvme_vendor_data: Some("data".into()), ..disk(NVME_MODEL, "data") },
        ] {
            assert!(matches!(locator.recognize(&disk), Recognition::Other(_)), "{disk:?}");
        }
        let asked =
            [NVME_MODEL, "nvme_card0", SCSI_MODEL].map(|it| locator.needs_nvme_vendor_data(&disk(it, "")));
        assert_eq!(asked, [true, false, false]);
    }

    #[test]
    fn a_partition_is_read_and_a_data_cache_refused() {
        let layout = |pair| PersistentDiskNode.layout(&map(&[pair]));
        assert_eq!(
            ["", "0", "2"].map(|it| layout(("partition", it)).unwrap().partition),
            [None, None, Some(2)]
        );
        for pair in [("partition", "x"), ("data-cache-mode", "writeback"), ("data-cache-size", "10")] {
            assert!(layout(pair).unwrap_err().cause.contains(pair.0), "{pair:?}");
        }
    }
}
