//! Every request that Hawser sends to a vCenter.

use hawser_provider::{Action, Budget, Effect};

/// vCenter documents no rates. These keep a burst of claims from filling its queue of tasks.
const READS: Budget = Budget { bucket: "read", burst: 200, per_second: 50.0 };
const CHANGES: Budget = Budget { bucket: "change", burst: 50, per_second: 10.0 };

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Service {
    Vim,
    /// The same endpoint under CNS's namespace, where a task's result has CNS's types.
    VimForCns,
    Cns,
    Policies,
}

#[derive(Clone, Copy)]
pub(crate) struct Method {
    pub(crate) action: Action,
    pub(crate) service: Service,
}

const fn reading(name: &'static str) -> Action {
    Action { name, effect: Effect::Read, budget: READS }
}

const fn read(service: Service, name: &'static str) -> Method {
    Method { action: reading(name), service }
}

const fn change(service: Service, name: &'static str) -> Method {
    Method { action: Action { name, effect: Effect::Change, budget: CHANGES }, service }
}

pub(super) const VERSIONS: Action = reading("vsanServiceVersions");
pub(super) const SERVICE_CONTENT: Method = read(Service::Vim, "RetrieveServiceContent");
pub(super) const LOGIN: Method = read(Service::Vim, "Login");
pub(super) const LOGOUT: Method = read(Service::Vim, "Logout");
pub(super) const CREATE_VIEW: Method = read(Service::Vim, "CreateContainerView");
pub(super) const RETRIEVE: Method = read(Service::Vim, "RetrievePropertiesEx");
pub(super) const CONTINUE: Method = read(Service::Vim, "ContinueRetrievePropertiesEx");
pub(super) const HAS_PRIVILEGE: Method = read(Service::Vim, "HasPrivilegeOnEntities");

pub(super) const LIST_DISKS: Method = read(Service::Vim, "ListVStorageObject");
pub(super) const RETRIEVE_DISK: Method = read(Service::Vim, "RetrieveVStorageObject");
pub(super) const RETRIEVE_SNAPSHOTS: Method = read(Service::Vim, "RetrieveSnapshotInfo");
pub(super) const QUERY_FILE: Method = read(Service::Vim, "QueryVirtualDiskUuid");
pub(super) const REGISTER_DISK: Method = change(Service::Vim, "RegisterDisk");
pub(super) const SET_FLAGS: Method = change(Service::Vim, "SetVStorageObjectControlFlags");

pub(super) const QUERY_VOLUMES: Method = read(Service::Cns, "CnsQueryVolume");
/// It answers with a task, which changes nothing.
pub(super) const QUERY_SNAPSHOTS: Method = read(Service::Cns, "CnsQuerySnapshots");
pub(crate) const CREATE: Method = change(Service::Cns, "CnsCreateVolume");
pub(crate) const DELETE: Method = change(Service::Cns, "CnsDeleteVolume");
pub(crate) const ATTACH: Method = change(Service::Cns, "CnsAttachVolume");
pub(crate) const DETACH: Method = change(Service::Cns, "CnsDetachVolume");
pub(crate) const EXTEND: Method = change(Service::Cns, "CnsExtendVolume");
pub(crate) const TAKE_SNAPSHOT: Method = change(Service::Cns, "CnsCreateSnapshots");
pub(crate) const DELETE_SNAPSHOT: Method = change(Service::Cns, "CnsDeleteSnapshots");

pub(super) const POLICY_SERVICE: Method = read(Service::Policies, "PbmRetrieveServiceContent");
pub(super) const LIST_POLICIES: Method = read(Service::Policies, "PbmQueryProfile");
pub(super) const READ_POLICIES: Method = read(Service::Policies, "PbmRetrieveContent");
pub(super) const CHECK_POLICY: Method = read(Service::Policies, "PbmCheckRequirements");

pub(super) const TAGGING_LOGIN: Action = reading("session.create");
pub(super) const ATTACHED_TAGS: Action = reading("tag-association.list");
pub(super) const READ_TAG: Action = reading("tag.get");
pub(super) const READ_CATEGORY: Action = reading("category.get");
