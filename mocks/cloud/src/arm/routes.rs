//! Every action: its method, path and throttling policy.

use super::route::{Route, SIGN_IN, route};
use super::throttle::Policy::*;
use super::world::World;
use super::{auth, disks, operations, snapshots, tags, vms};

const GROUP: &str =
    "/subscriptions/{subscriptionId}/resourceGroups/{resourceGroupName}/providers/Microsoft.Compute";
const ALL: &str = "/subscriptions/{subscriptionId}/providers/Microsoft.Compute";

const DISK: (&str, &str) = (GROUP, "disks/{diskName}");
const SNAPSHOT: (&str, &str) = (GROUP, "snapshots/{snapshotName}");
const VM: (&str, &str) = (GROUP, "virtualMachines/{vmName}");
const SET_VM: (&str, &str) = (GROUP, "virtualMachineScaleSets/{vmScaleSetName}/virtualMachines/{instanceId}");

#[rustfmt::skip]
pub(super) static ROUTES: &[Route<World>] = &[
    route("Token.Get", "POST", SIGN_IN, SignIn, auth::issue),
    route("Disks.CreateOrUpdate", "PUT", DISK, WriteDisk, disks::put),
    route("Disks.Update", "PATCH", DISK, WriteDisk, disks::patch),
    route("Disks.Delete", "DELETE", DISK, WriteDisk, disks::delete),
    route("Disks.Get", "GET", DISK, ReadDisk, disks::get),
    route("Disks.ListByResourceGroup", "GET", (GROUP, "disks"), ReadDisk, disks::list),
    route("Disks.List", "GET", (ALL, "disks"), ReadDisk, disks::list),
    route("Tags.UpdateAtScope", "PATCH",
        (GROUP, "disks/{diskName}/providers/Microsoft.Resources/tags/default"), WriteDisk, tags::patch),
    route("Snapshots.CreateOrUpdate", "PUT", SNAPSHOT, WriteDisk, snapshots::put),
    route("Snapshots.Delete", "DELETE", SNAPSHOT, WriteDisk, snapshots::delete),
    route("Snapshots.Get", "GET", SNAPSHOT, ReadDisk, snapshots::get),
    route("Snapshots.ListByResourceGroup", "GET", (GROUP, "snapshots"), ReadDisk, snapshots::list),
    route("Snapshots.List", "GET", (ALL, "snapshots"), ReadDisk, snapshots::list),
    route("VirtualMachines.Get", "GET", VM, GetVm, vms::get),
    route("VirtualMachines.InstanceView", "GET",
        (GROUP, "virtualMachines/{vmName}/instanceView"), GetVm, vms::instance_view),
    route("VirtualMachines.CreateOrUpdate", "PUT", VM, UpdateVm, vms::put),
    route("VirtualMachines.Update", "PATCH", VM, UpdateVm, vms::update),
    route("VirtualMachines.AttachDetachDataDisks", "POST",
        (GROUP, "virtualMachines/{vmName}/attachDetachDataDisks"), UpdateVm, vms::attach_detach),
    route("VirtualMachines.List", "GET", (GROUP, "virtualMachines"), List, vms::list),
    route("VirtualMachines.ListAll", "GET", (ALL, "virtualMachines"), List, vms::list),
    route("VirtualMachineScaleSetVMs.Get", "GET", SET_VM, GetScaleSetVm, vms::get),
    route("VirtualMachineScaleSetVMs.GetInstanceView", "GET",
        (GROUP, "virtualMachineScaleSets/{vmScaleSetName}/virtualMachines/{instanceId}/instanceView"),
        GetScaleSetVm, vms::instance_view),
    route("VirtualMachineScaleSetVMs.Update", "PUT", SET_VM, UpdateScaleSetVm, vms::update),
    route("VirtualMachineScaleSetVMs.AttachDetachDataDisks", "POST",
        (GROUP, "virtualMachineScaleSets/{vmScaleSetName}/virtualMachines/{instanceId}/attachDetachDataDisks"),
        UpdateScaleSetVm, vms::attach_detach),
    route("VirtualMachineScaleSetVMs.List", "GET",
        (GROUP, "virtualMachineScaleSets/{vmScaleSetName}/virtualMachines"), List, vms::list_in_scale_set),
    route("VirtualMachineScaleSets.List", "GET", (GROUP, "virtualMachineScaleSets"), List, vms::list_scale_sets),
    route("VirtualMachineScaleSets.ListAll", "GET", (ALL, "virtualMachineScaleSets"), List, vms::list_scale_sets),
    route("VirtualMachineSizes.List", "GET", (ALL, "locations/{location}/vmSizes"), List, vms::list_sizes),
    route("Operations.Get", "GET", (ALL, "locations/{location}/operations/{operationId}"), Poll, operations::get),
    route("DiskOperations.Get", "GET",
        (ALL, "locations/{location}/DiskOperations/{operationId}"), Poll, operations::get),
];
