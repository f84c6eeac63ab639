//! Resources as ARM shows them. Nulls are dropped on the way out.

use serde_json::{Map, Value, json};

use super::error::Error;
use super::model::{
    Background, DataDisk, DataDiskState, Disk, Power, Provisioning, Snapshot, Vm, VmKind, last_segment,
    respell_group,
};
use super::snapshots::FIRST_WITH_INSTANT_ACCESS;
use super::world::World;

pub(super) fn disk(world: &World, disk: &Disk) -> Value {
    let shape = disk.shape;
    let owners: Vec<_> = disk.managed_by.iter().map(|id| owner(id)).collect();
    let tier = match shape.is_premium() {
        true if shape.is_ultra() => "Ultra",
        true => "Premium",
        false => "Standard",
    };
    let value = json!({
        "id": disk.id,
        "name": disk.name,
        "type": "Microsoft.Compute/disks",
        "location": world.config.location,
        "zones": disk.zone.as_ref().map(|zone| [zone]),
        "tags": (!disk.tags.is_empty()).then_some(&disk.tags),
        "sku": { "name": shape.sku, "tier": tier },
        "managedBy": owners.first(),
        "managedByExtended": (shape.max_shares > 1 && !owners.is_empty()).then_some(&owners),
        "properties": {
            "creationData": disk.creation_data,
            "diskSizeGB": shape.size_gib,
            "diskSizeBytes": u64::from(shape.size_gib) << 30,
            "diskIOPSReadWrite": shape.iops,
            "diskMBpsReadWrite": shape.mbps,
            "maxShares": (shape.max_shares > 1).then_some(shape.max_shares),
            "diskState": disk_state(world, disk),
            "provisioningState": disk.provisioning,
            "timeCreated": disk.created_at,
            "uniqueId": disk.unique_id,
            "completionPercent": percent(disk.background),
        },
    });
    with_settings(value, &disk.settings)
}

fn disk_state(world: &World, disk: &Disk) -> &'static str {
    let all_are = |power| disk.managed_by.iter().all(|id| world.vm(id).is_ok_and(|vm| vm.power == power));
    match &disk.managed_by[..] {
        [] => "Unattached",
        _ if all_are(Power::Deallocated) => "Reserved",
        _ if all_are(Power::Hibernated) => "Frozen",
        _ => "Attached",
    }
}

pub(super) fn snapshot(world: &World, snapshot: &Snapshot, api_version: &str) -> Value {
    let access = match (snapshot.is_complete(), snapshot.has_instant_access(world.now)) {
        _ if snapshot.provisioning != Provisioning::Succeeded => "Unknown",
        (false, false) => "Pending",
        (false, true) => "InstantAccess",
        (true, false) => "Available",
        (true, true) => "AvailableWithInstantAccess",
    };
    let lost =
        json!({ "errorCode": "CopySourceNotFound", "errorMessage": "The source snapshot was deleted." });
    let value = json!({
        "id": snapshot.id,
        "name": snapshot.name,
        "type": "Microsoft.Compute/snapshots",
        "location": snapshot.location,
        "tags": (!snapshot.tags.is_empty()).then_some(&snapshot.tags),
        "sku": { "name": "Standard_LRS", "tier": "Standard" },
        "properties": {
            "creationData": snapshot.creation_data,
            "diskSizeGB": snapshot.content.size_gib,
            "diskSizeBytes": u64::from(snapshot.content.size_gib) << 30,
            "incremental": snapshot.incremental,
            "diskState": "Unattached",
            "provisioningState": snapshot.provisioning,
            "snapshotAccessState": (api_version >= FIRST_WITH_INSTANT_ACCESS).then_some(access),
            "timeCreated": snapshot.created_at,
            "uniqueId": snapshot.unique_id,
            "completionPercent": percent(snapshot.background),
            "copyCompletionError": (snapshot.background == Background::SourceLost).then_some(lost),
        },
    });
    with_settings(value, &snapshot.settings)
}

fn percent(background: Background) -> Option<f64> {
    match background {
        Background::None => None,
        Background::Running | Background::SourceLost => Some(0.0),
        Background::Done => Some(100.0),
    }
}

fn with_settings(mut value: Value, settings: &Map<String, Value>) -> Value {
    let properties = &mut value["properties"];
    properties["encryption"] = json!({ "type": "EncryptionAtRestWithPlatformKey" });
    properties["networkAccessPolicy"] = json!("AllowAll");
    properties["publicNetworkAccess"] = json!("Enabled");
    for (name, setting) in settings {
        properties[name] = setting.clone();
    }
    value
}

/// `managedBy` names a scale set's VM as `<set>_<instance>`, which is not how its own ID ends.
fn owner(vm_id: &str) -> String {
    let id = respell_group(vm_id, str::to_uppercase);
    match id.split('/').collect::<Vec<_>>()[..] {
        [.., "virtualMachineScaleSets", set, kind, instance] => {
            let parent = id.rsplitn(3, '/').last().unwrap_or_default();
            format!("{parent}/{kind}/{set}_{instance}")
        }
        _ => id.clone(),
    }
}

pub(super) fn scale_set_id(world: &World, vm: &Vm) -> Option<String> {
    let path = format!("virtualMachineScaleSets/{}", vm.kind.scale_set()?);
    Some(world.config.resource_id(&vm.resource_group, &path))
}

pub(super) fn vm(world: &World, vm: &Vm, expand: bool) -> Value {
    let mut value = json!({
        "id": vm.id,
        "name": vm.name,
        "type": "Microsoft.Compute/virtualMachines",
        "location": vm.location,
        "zones": vm.zone.as_ref().map(|zone| [zone]),
        "properties": {
            "vmId": vm.vm_id,
            "provisioningState": vm.provisioning,
            "hardwareProfile": { "vmSize": vm.size },
            "additionalCapabilities": vm.ultra_ssd.then(|| json!({ "ultraSSDEnabled": true })),
            "osProfile": { "computerName": vm.node_name },
            "storageProfile": storage_profile(world, vm),
            "instanceView": expand.then(|| instance_view(vm)),
        },
    });
    if vm.power == Power::Hibernated {
        value["properties"]["additionalCapabilities"]["hibernationEnabled"] = json!(true);
    }
    match &vm.kind {
        VmKind::Standalone => {}
        VmKind::AvailabilitySet(name) => {
            let path = format!("availabilitySets/{}", name.to_uppercase());
            let id = world.config.resource_id(&vm.resource_group, &path);
            value["properties"]["availabilitySet"] = json!({ "id": id });
        }
        VmKind::Flexible(_) => {
            value["properties"]["virtualMachineScaleSet"] = json!({ "id": scale_set_id(world, vm) });
        }
        VmKind::Uniform { instance, .. } => {
            value["type"] = json!("Microsoft.Compute/virtualMachineScaleSets/virtualMachines");
            value["instanceId"] = json!(instance.to_string());
            value["sku"] = json!({ "name": vm.size, "tier": "Standard" });
            value["properties"]["latestModelApplied"] = json!(true);
        }
    }
    value
}

fn os_disk_name(vm: &Vm) -> String {
    format!("{}_OsDisk_1", vm.name)
}

pub(super) fn storage_profile(world: &World, vm: &Vm) -> Value {
    let entry = |entry: &DataDisk| {
        let shape = world.disk(&entry.disk_id).ok().map(|disk| disk.shape);
        json!({
            "lun": entry.lun,
            "name": last_segment(&entry.disk_id),
            "createOption": "Attach",
            "caching": entry.caching,
            "writeAcceleratorEnabled": entry.write_accelerator,
            "managedDisk": { "id": entry.disk_id, "storageAccountType": shape.map(|shape| shape.sku) },
            "diskSizeGB": shape.map(|shape| shape.size_gib),
            "deleteOption": if entry.delete_with_vm { "Delete" } else { "Detach" },
            "toBeDetached": entry.is_leaving(),
            "detachOption": (entry.state == DataDiskState::ForceDetaching).then_some("ForceDetach"),
        })
    };
    json!({
        "osDisk": { "osType": "Linux", "name": os_disk_name(vm), "createOption": "FromImage", "caching": "ReadWrite" },
        "dataDisks": vm.data_disks.iter().map(entry).collect::<Value>(),
    })
}

pub(super) fn instance_view(vm: &Vm) -> Value {
    let settled = status(Provisioning::Succeeded, None);
    let current = status(vm.provisioning, vm.failure.as_ref());
    let mut disks = vec![json!({ "name": os_disk_name(vm), "statuses": [settled] })];
    disks.extend(vm.data_disks.iter().map(|entry| {
        let status = if entry.state == DataDiskState::Attached { &settled } else { &current };
        json!({ "name": last_segment(&entry.disk_id), "statuses": [status] })
    }));
    let info = |kind: &str, state: &str| json!({ "code": format!("{kind}/{state}"), "level": "Info", "displayStatus": format!("VM {}", state.to_lowercase()) });
    let statuses = match vm.power {
        Power::Hibernated => {
            vec![current, info("PowerState", "deallocated"), info("HibernationState", "Hibernated")]
        }
        power => vec![current, info("PowerState", &format!("{power:?}").to_lowercase())],
    };
    json!({ "computerName": vm.node_name, "disks": disks, "statuses": statuses })
}

fn status(state: Provisioning, failure: Option<&Error>) -> Value {
    let state = format!("{state:?}").to_lowercase();
    let cause = failure.map(|error| format!("/{}", error.code)).unwrap_or_default();
    json!({
        "code": format!("ProvisioningState/{state}{cause}"),
        "level": if failure.is_some() { "Error" } else { "Info" },
        "displayStatus": format!("Provisioning {state}"),
        "message": failure.map(|error| &error.message),
    })
}
