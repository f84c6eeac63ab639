//! The objects that never change, and the properties of all objects.

use super::model::{Config, Disk, Power, Vm};
use super::soap::{Error, Result, id, nest, reference, text, typed};
use super::world::{World, dashed};

pub(super) const ROOT: &str = "group-d1";
pub(super) const DATACENTER: &str = "datacenter-1";
/// The datacenter is in a folder.
pub(super) const DATACENTER_PATH: &str = "sites/dc";
const BOOT_MIB: u64 = 1024;

#[derive(Clone)]
pub(super) struct Entity {
    pub(super) kind: &'static str,
    pub(super) id: String,
    pub(super) name: String,
    parent: String,
    /// Of a cluster, a host, or a datastore that is not shared.
    pub(super) zone: Option<String>,
}

pub(super) struct Inventory(pub(super) Vec<Entity>);

impl Inventory {
    pub(super) fn new(config: &Config) -> Self {
        let mut all = Vec::new();
        let mut add = |kind, id: &str, name: &str, parent: &str, zone: Option<&String>| {
            all.push(Entity {
                kind,
                id: id.into(),
                name: name.into(),
                parent: parent.into(),
                zone: zone.cloned(),
            });
        };
        add("Folder", "group-d2", "sites", ROOT, None);
        add("Datacenter", DATACENTER, "dc", "group-d2", None);
        add("Folder", "group-h1", "host", DATACENTER, None);
        add("Folder", "group-s1", "datastore", DATACENTER, None);
        add("StoragePod", "group-p1", "pod", "group-s1", None);
        for (number, zone) in (1..).zip(&config.zones) {
            let cluster = format!("domain-c{number}");
            add("ClusterComputeResource", &cluster, zone, "group-h1", Some(zone));
            for host in [format!("host-{number}1"), format!("host-{number}2")] {
                add("HostSystem", &host, &host, &cluster, Some(zone));
            }
            add("Datastore", &format!("datastore-{number}"), &format!("ds-{zone}"), "group-p1", Some(zone));
        }
        if config.shared_datastore {
            add("Datastore", "datastore-0", "shared", "group-s1", None);
        }
        Self(all)
    }

    pub(super) fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Entity> {
        self.0.iter().filter(move |entity| entity.kind == kind)
    }

    pub(super) fn get(&self, kind: &str, id: &str) -> Result<&Entity> {
        self.0
            .iter()
            .find(|entity| entity.kind == kind && entity.id == id)
            .ok_or_else(|| Error::no_object(kind, id))
    }

    pub(super) fn datastore(&self, name: &str) -> Result<&Entity> {
        let found = self.of_kind("Datastore").find(|datastore| datastore.name == name);
        found.ok_or_else(|| Error::new("InvalidDatastore", format!("Invalid datastore path '[{name}]'.")))
    }
}

pub(super) fn url_of(datastore: &str) -> String {
    format!("ds:///vmfs/volumes/{datastore}/")
}

/// Whether an object of type `kind` is also one of type `wanted`.
pub(super) fn is_a(kind: &str, wanted: &str) -> bool {
    kind == wanted
        || matches!((kind, wanted), ("StoragePod", "Folder") | ("ClusterComputeResource", "ComputeResource"))
        || (wanted == "ManagedEntity" && kind != "Task")
}

pub(super) fn string(value: &str) -> String {
    typed("val", "xsd:string", quick_xml::escape::escape(value))
}

pub(super) fn link(kind: &str, id: &str) -> String {
    format!(r#"<val type="{kind}" xsi:type="ManagedObjectReference">{id}</val>"#)
}

pub(super) fn no_property(path: &str) -> Error {
    Error::new("InvalidProperty", "").with(text("name", path))
}

impl World {
    /// As a `val` element. `None` if it is not set.
    pub(super) fn entity_property(&self, entity: &Entity, path: &str) -> Result<Option<String>> {
        let is_accessible = !self.inaccessible_datastores.contains(&entity.name);
        Ok(Some(match (entity.kind, path) {
            (_, "name") => string(&entity.name),
            (_, "parent") => {
                let parent = self.inventory.0.iter().find(|parent| parent.id == entity.parent);
                link(parent.map_or("Folder", |parent| parent.kind), &entity.parent)
            }
            (_, "customValue") => typed("val", "ArrayOfCustomFieldValue", ""),
            ("Datastore", "summary") => {
                let fields = [
                    reference("datastore", "Datastore", &entity.id),
                    text("name", &entity.name),
                    text("url", url_of(&entity.name)),
                    text("capacity", 1_u64 << 46),
                    text("freeSpace", u64::from(!self.full_datastores.contains(&entity.name)) << 45),
                    text("accessible", is_accessible),
                    text("type", "VMFS"),
                    text("maintenanceMode", "normal"),
                ];
                typed("val", "DatastoreSummary", fields.concat())
            }
            ("Datastore", "host") => {
                let info = text("accessMode", "readWrite")
                    + &text("mounted", true)
                    + &text("accessible", is_accessible);
                let mount = |host: &Entity| {
                    nest(
                        "DatastoreHostMount",
                        reference("key", "HostSystem", &host.id) + &nest("mountInfo", &info),
                    )
                };
                let hosts = self
                    .inventory
                    .of_kind("HostSystem")
                    .filter(|host| entity.zone.is_none() || host.zone == entity.zone);
                typed("val", "ArrayOfDatastoreHostMount", String::from_iter(hosts.map(mount)))
            }
            _ => return Err(no_property(path)),
        }))
    }

    pub(super) fn vm_property(&self, vm: &Vm, path: &str) -> Result<Option<String>> {
        let snapshot =
            |name| typed("val", "VirtualMachineSnapshotInfo", nest("rootSnapshotList", text("name", name)));
        Ok(match path {
            "summary.config.uuid" => Some(string(&vm.uuid)),
            "runtime.host" => {
                let host =
                    self.inventory.of_kind("HostSystem").find(|host| host.zone.as_ref() == Some(&vm.zone));
                host.map(|host| link("HostSystem", &host.id))
            }
            "runtime.powerState" => {
                let state = match vm.power {
                    Power::On => "poweredOn",
                    Power::Off => "poweredOff",
                    Power::Suspended => "suspended",
                };
                Some(typed("val", "VirtualMachinePowerState", state))
            }
            "runtime.connectionState" => {
                let state = if vm.is_disconnected { "disconnected" } else { "connected" };
                Some(typed("val", "VirtualMachineConnectionState", state))
            }
            "config.hardware.device" if vm.is_disconnected => None,
            "config.hardware.device" => Some(typed("val", "ArrayOfVirtualDevice", self.devices_of(vm))),
            "snapshot" => vm.snapshot.as_ref().map(snapshot),
            _ => return Err(no_property(path)),
        })
    }

    fn devices_of(&self, vm: &Vm) -> String {
        let controller = |bus: usize| {
            let kind = if bus + vm.paravirtual < 4 {
                "VirtualLsiLogicController"
            } else {
                "ParaVirtualSCSIController"
            };
            typed(
                "VirtualDevice",
                kind,
                text("key", 1000 + bus) + &text("busNumber", bus) + &text("sharedBus", "noSharing"),
            )
        };
        let device = |disk: &Disk| {
            let file = text("fileName", disk.path())
                + &text("diskMode", "persistent")
                + &text("uuid", dashed(&disk.wwn).replace("6000c", "6000C"));
            let fields = [
                text("key", 2000 + disk.slot),
                typed("backing", "VirtualDiskFlatVer2BackingInfo", file),
                text("controllerKey", 1000 + disk.slot / Vm::UNITS),
                text("unitNumber", unit(disk)),
                text("capacityInKB", disk.mib << 10),
                if disk.is_first_class && !disk.is_anonymous {
                    id("vDiskId", &disk.id)
                } else {
                    String::new()
                },
            ];
            typed("VirtualDevice", "VirtualDisk", fields.concat())
        };
        let boot = Disk {
            datastore: format!("ds-{}", vm.zone),
            file: format!("{0}/{0}.vmdk", vm.reference),
            wwn: vm.uuid.replace('-', ""),
            mib: BOOT_MIB,
            ..Disk::default()
        };
        (0..4).map(controller).chain([device(&boot)]).chain(self.disks_of(vm).map(device)).collect()
    }

    pub(super) fn vms_on<'a>(&'a self, datastore: &'a Entity) -> impl Iterator<Item = &'a Vm> {
        self.vms.values().filter(move |vm| {
            datastore.zone.as_ref() == Some(&vm.zone)
                || self.disks_of(vm).any(|disk| disk.datastore == datastore.name)
        })
    }
}

/// Unit 7 is the controller's own.
pub(super) fn unit(disk: &Disk) -> usize {
    let place = disk.slot % Vm::UNITS;
    place + usize::from(place >= 7)
}
