//! Every request that is made, with the token buckets that Azure documents for it.

use hawser_provider::{
    Action, Budget,
    Effect::{self, Change, Read},
};

// Resource Manager's buckets for a subscription. The last two also keep to Compute's slower refill.
const READS: Budget = per_minute("reads", 250, 1500);
const WRITES: Budget = per_minute("writes", 200, 600);
const DELETES: Budget = per_minute("deletes", 200, 600);
const VM_LISTS: Budget = per_minute("vm-lists", 250, 300);
const VM_UPDATES: Budget = per_minute("vm-updates", 200, 500);

// Compute's buckets for each resource.
pub(super) const UPDATES_OF_A_VM: Budget = per_minute("updates-of-a-vm", 12, 4);
pub(super) const GETS_OF_A_VM: Budget = per_minute("gets-of-a-vm", 36, 12);
pub(super) const POLLS_OF_A_VM: Budget = per_minute("polls-of-a-vm", 45, 15);

pub(super) const GET_DISK: Action = action("Disks.Get", Read, READS);
pub(super) const LIST_DISKS: Action = action("Disks.List", Read, READS);
pub(super) const CREATE_DISK: Action = action("Disks.CreateOrUpdate", Change, WRITES);
pub(super) const UPDATE_DISK: Action = action("Disks.Update", Change, WRITES);
pub(super) const DELETE_DISK: Action = action("Disks.Delete", Change, DELETES);
pub(super) const UPDATE_TAGS: Action = action("Tags.UpdateAtScope", Change, WRITES);
pub(super) const GET_SNAPSHOT: Action = action("Snapshots.Get", Read, READS);
pub(super) const LIST_SNAPSHOTS: Action = action("Snapshots.List", Read, READS);
pub(super) const CREATE_SNAPSHOT: Action = action("Snapshots.CreateOrUpdate", Change, WRITES);
pub(super) const DELETE_SNAPSHOT: Action = action("Snapshots.Delete", Change, DELETES);
pub(super) const GET_VM: Action = action("VirtualMachines.Get", Read, READS);
pub(super) const LIST_VMS: Action = action("VirtualMachines.List", Read, VM_LISTS);
pub(super) const ATTACH_DETACH: Action = action("VirtualMachines.AttachDetachDataDisks", Change, VM_UPDATES);
pub(super) const GET_OPERATION: Action = action("Operations.Get", Read, READS);

const fn per_minute(bucket: &'static str, burst: u32, refill: u32) -> Budget {
    Budget { bucket, burst, per_second: refill as f64 / 60.0 }
}

const fn action(name: &'static str, effect: Effect, budget: Budget) -> Action {
    Action { name, effect, budget }
}
