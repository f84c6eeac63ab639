//! What Hawser asks of a cloud.
//!
//! A [`Provider`] holds what is known without asking: parameters, handles, sizes, topology. An [`Account`]
//! does the asking, one attempt at a time. Neither knows Kubernetes, and neither waits: pacing, retries,
//! polling and the judgement of what a read proves belong to the controller.

mod account;
mod body;
mod call;
mod endpoint;
mod error;
mod gate;
mod ids;
mod in_tree;
mod inventory;
mod node;
mod outline;
mod provider;
mod reach;
mod redact;
mod secrets;
mod size;
mod snapshot;
mod spec;
mod state;
mod survey;
mod tags;

pub use account::{Account, Attacher, Change, Created, Modifier, OperationState, Reply, Resizer};
pub use body::{CappedBody, TooLong};
pub use call::{Action, Budget, Call, Effect, Member, Pacer, Request, ResourceBudget};
pub use endpoint::keeps_credentials_private;
pub use error::{Error, ErrorClass, Scope};
pub use gate::{Departure, Gatekeeper, Visit};
pub use ids::{AccountId, Device, DiskId, DiskName, MachineId, Operation, SnapshotId, SnapshotName};
pub use in_tree::{InTree, RetiredPlugin};
pub use inventory::{Inventory, Listed, Owner, Premises, Stock, Stocked};
pub use node::{
    COPIED_FROM, Enrolment, FormatOptions, Hardware, Layout, Locator, NodeFacts, NodeRules, PUBLISHED_SIZE,
    Recognition,
};
pub use outline::{Concern, Outline};
pub use provider::{
    AttachRules, Description, Driver, MachineUpdates, NodeIdentity, Places, Plan, Policy, Provider,
};
pub use reach::{Mapper, Mapping, Protocol, Reach, Regrouping, Share, ShareAddress, ShareRules};
pub use redact::{conceal, redact};
pub use secrets::{MountKey, Password, SecretName, Secrets};
pub use size::Size;
pub use snapshot::{
    Ration, Snapshot, SnapshotOwner, SnapshotRules, SnapshotSpec, SnapshotState, Snapshotter,
};
pub use spec::{
    Access, BETA_ZONE_LABEL, ClaimName, DiskSpec, Modification, Origin, Properties, Segment, Source, Volume,
    VolumeMode, ZONE_LABEL,
};
pub use state::{Attachment, AttachmentState, Disk, DiskState, Machine, Power, Presence, Reading};
pub use survey::Trimmer;
pub use tags::{TagChanges, TagRules, Tagger};
