//! The rules for a node plugin on an Azure VM.

use hawser_provider::{
    Enrolment, Error, Hardware, Layout, Locator, NodeFacts, NodeRules, Properties, Recognition, ZONE_LABEL,
};

use crate::{
    ids, placement,
    plan::{DEVICE_SETTING, attribute, read},
    provider::{DRIVER, LUN},
    slots,
};

const VM_SIZE: &str = "node.kubernetes.io/instance-type";

/// The VMBus ID of the SCSI controller that has the data disks. The OS and resource disks are on others,
/// under LUNs of their own.
const SCSI_DATA_CONTROLLER: &str = "f8b3781b-1e82-4818-a1c3-63d806ec15bb";

/// The NVMe controller of managed disks. Namespace 1 is the OS disk, and LUN 0 follows it.
const NVME_MODEL: &str = "MSFT NVMe Accelerator v1.0";
const NAMESPACE_OF_LUN_0: u32 = 2;

/// Azure managed disks, as a VM sees them.
#[derive(Clone, Copy, Debug, Default)]
pub struct AzureDiskNode;

impl NodeRules for AzureDiskNode {
    fn driver(&self) -> &'static str {
        DRIVER.name
    }

    fn startup_taints(&self) -> &'static [&'static str] {
        &["disk.csi.azure.com/agent-not-ready"]
    }

    fn enrol(&self, node: NodeFacts<'_>) -> Result<Enrolment, Error> {
        let lacks = |label: &str| {
            Error::invalid(format!("Node {} has no label {label}", node.name))
                .advise("The cloud node manager sets it. Check that it runs.")
        };
        let topology = placement::of_node(node.labels).ok_or_else(|| lacks(ZONE_LABEL))?;
        let size = node.labels.get(VM_SIZE).ok_or_else(|| lacks(VM_SIZE))?;
        Ok(Enrolment {
            node_id: node.name.into(),
            topology,
            machine: node.provider_id.and_then(ids::provided_machine).transpose()?,
            volume_limit: slots::for_scheduler(size),
        })
    }

    fn locator(&self, _handle: &str, published: &Properties) -> Result<Box<dyn Locator>, Error> {
        let in_range = |text: &str| text.parse().ok().filter(|&lun| lun < slots::LUNS);
        let lun = read(published, LUN, &format!("a number below {}", slots::LUNS), in_range)?;
        let lun = lun.ok_or_else(|| Error::invalid(format!("the attachment has no {LUN}")))?;
        Ok(Box::new(ByLun(lun)))
    }

    fn layout(&self, attributes: &Properties) -> Result<Layout, Error> {
        refuse_tuning(attributes)?;
        let partition = read(attributes, "partition", "a partition's number", |text| text.parse().ok())?;
        Ok(Layout {
            partition: partition.filter(|&number| number > 0),
            fs_type: attribute(attributes, "fsType").map(str::to_lowercase),
            // The vendor marks only a clone that is larger than its source.
            is_copy: attribute(attributes, "resizeRequired")
                .is_some_and(|on| on.eq_ignore_ascii_case("true")),
            ..Layout::default()
        })
    }
}

fn refuse_tuning(attributes: &Properties) -> Result<(), Error> {
    let tunes = |(key, value): &(&String, &String)| {
        let is_profile = key.eq_ignore_ascii_case("perfProfile") && !value.eq_ignore_ascii_case("none");
        !value.is_empty() && (is_profile || key.to_lowercase().starts_with(DEVICE_SETTING))
    };
    attributes.iter().find(tunes).map_or(Ok(()), |(key, value)| {
        Err(Error::invalid(format!(
            "volume attribute {key:?} is {value:?}, but Hawser's node plugin does not tune devices"
        ))
        .advise("Use the vendor's node plugin on the nodes that mount this volume."))
    })
}

/// A guest is told nothing of which managed disk it has.
struct ByLun(u32);

impl Locator for ByLun {
    fn paths(&self) -> Vec<String> {
        vec![format!("disk/azure/data/by-lun/{}", self.0), format!("disk/azure/scsi1/lun{}", self.0)]
    }

    fn recognize(&self, hardware: &Hardware) -> Recognition {
        match data_lun(hardware) {
            Some(lun) if lun == self.0 => Recognition::InSlot,
            Some(lun) => Recognition::Other(format!("LUN {lun}")),
            None => Recognition::Other("no LUN among the data disks".into()),
        }
    }

    fn sought(&self) -> String {
        format!("LUN {}", self.0)
    }
}

fn data_lun(disk: &Hardware) -> Option<u32> {
    let is =
        |text: &Option<String>, wanted| text.as_deref().is_some_and(|it| it.eq_ignore_ascii_case(wanted));
    if is(&disk.model, NVME_MODEL) {
        return disk.nvme_namespace?.checked_sub(NAMESPACE_OF_LUN_0);
    }
    let is_data_disk = is(&disk.vendor, "Msft")
        && is(&disk.model, "Virtual Disk")
        && disk.bus_path.split('/').any(|part| part == SCSI_DATA_CONTROLLER);
    disk.lun.filter(|_| is_data_disk)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{fixtures::map, placement::DRIVER_ZONE};

    const SIZE: (&str, &str) = (VM_SIZE, "Standard_D4s_v5");

    fn enrol(provider_id: Option<&str>, labels: &[(&str, &str)]) -> Result<Enrolment, Error> {
        AzureDiskNode.enrol(NodeFacts { name: "pool00000a", provider_id, labels: &map(labels) })
    }

    fn scsi(controller: &str, lun: u32) -> Hardware {
        Hardware {
            bus_path: format!(
                "devices/LNXSYSTM:00/VMBUS:00/{controller}/host1/target1:0:0/1:0:0:{lun}/block/sdc"
            ),
            vendor: Some("Msft".into()),
            model: Some("Virtual Disk".into()),
            lun: Some(lun),
            ..Hardware::default()
        }
    }

    fn nvme(model: &str, namespace: u32) -> Hardware {
        Hardware { model: Some(model.into()), nvme_namespace: Some(namespace), ..Hardware::default() }
    }

    #[test]
    fn a_node_registers_under_its_name() {
        let vm = "/subscriptions/s/resourceGroups/G/providers/Microsoft.Compute/virtualMachines/vm";
        let node = enrol(Some(&format!("azure://{vm}")), &[SIZE, (ZONE_LABEL, "eastus-2")]).unwrap();
        assert_eq!(node.topology, map(&[(ZONE_LABEL, "eastus-2"), (DRIVER_ZONE, "eastus-2")]));
        assert_eq!((node.node_id.as_str(), node.volume_limit), ("pool00000a", 8));
        assert_eq!(node.machine.unwrap().as_str(), vm.to_lowercase());
    }

    #[test]
    fn an_unzoned_node_registers_the_empty_zone() {
        for zone in [(ZONE_LABEL, "0"), (ZONE_LABEL, ""), (DRIVER_ZONE, "")] {
            let node = enrol(None, &[zone, (VM_SIZE, "Standard_Z9_v99")]).unwrap();
            assert_eq!(
                (node.topology, node.machine, node.volume_limit),
                (map(&[(DRIVER_ZONE, "")]), None, 16)
            );
        }
    }

    #[test]
    fn what_a_node_lacks_is_named() {
        assert!(enrol(None, &[SIZE]).unwrap_err().cause.contains(ZONE_LABEL));
        assert!(enrol(None, &[(ZONE_LABEL, "0")]).unwrap_err().cause.contains(VM_SIZE));
        assert!(enrol(Some("azure:///vm"), &[SIZE, (ZONE_LABEL, "0")]).unwrap_err().cause.contains("/vm"));
    }

    #[test]
    fn only_a_data_disk_is_in_a_slot() {
        let locator = AzureDiskNode.locator("", &map(&[(LUN, "0")])).unwrap();
        for disk in [scsi(SCSI_DATA_CONTROLLER, 0), nvme(NVME_MODEL, 2)] {
            assert_eq!(locator.recognize(&disk), Recognition::InSlot, "{disk:?}");
        }
        for disk in [
            scsi(SCSI_DATA_CONTROLLER, 1),
            scsi("f8b3781a-1e82-4818-a1c3-63d806ec15bb", 0),
            scsi("00000000-0000-8899-0000-000000000000", 0),
            scsi("00000000-0001-8899-0000-000000000000", 0),
            Hardware { model: Some("Virtual DVD-ROM".into()), ..scsi(SCSI_DATA_CONTROLLER, 0) },
            nvme(NVME_MODEL, 1),
            nvme(NVME_MODEL, 3),
            nvme("Microsoft NVMe Direct Disk v2", 2),
            Hardware::default(),
        ] {
            assert!(matches!(locator.recognize(&disk), Recognition::Other(_)), "{disk:?}");
        }
    }

    #[test]
    fn a_locator_takes_a_lun() {
        let paths = |lun| AzureDiskNode.locator("", &map(&[(LUN, lun)])).map(|locator| locator.paths());
        assert_eq!(paths("3").unwrap(), ["disk/azure/data/by-lun/3", "disk/azure/scsi1/lun3"]);
        for lun in ["", "-1", "64", "../../sda"] {
            assert!(paths(lun).unwrap_err().cause.contains(LUN), "{lun}");
        }
    }

    #[test]
    fn attributes_are_read_in_any_case() {
        let attributes =
            [("FSType", "XFS"), ("resizerequired", "True"), ("partition", "1"), ("perfProfile", "None")];
        assert_eq!(
            AzureDiskNode.layout(&map(&attributes)).unwrap(),
            Layout { partition: Some(1), fs_type: Some("xfs".into()), is_copy: true, ..Layout::default() }
        );
    }

    #[test]
    fn what_cannot_be_honoured_is_named() {
        for pair in [("PerfProfile", "basic"), ("Device-Setting/queue/scheduler", "none"), ("partition", "a")]
        {
            assert!(AzureDiskNode.layout(&map(&[pair])).unwrap_err().cause.contains(pair.0), "{pair:?}");
        }
    }
}
