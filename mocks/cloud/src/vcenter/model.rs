//! The settings, and the true state.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::simulator::Paging;

#[derive(Clone, Debug)]
pub struct Config {
    pub seed: u64,
    pub user: String,
    pub password: String,
    /// Each is a cluster of two hosts with a tag of the category `zone`, and has the datastore `ds-<zone>`.
    pub zones: Vec<String>,
    /// Whether there is also the datastore `shared`, on every host.
    pub shared_datastore: bool,
    /// The zone, if any, whose tag marks that datastore as preferred.
    pub shared_is_preferred_in: Option<String>,
    /// Whether a task's `activationId` holds the request's operation ID.
    pub echoes_operation_ids: bool,
    pub delays: Delays,
    pub paging: Paging,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            seed: 0,
            user: "hawser@vsphere.local".into(),
            password: "simulated-password".into(),
            zones: ["zone-a", "zone-b", "zone-c"].map(Into::into).into(),
            shared_datastore: false,
            shared_is_preferred_in: None,
            echoes_operation_ids: false,
            delays: Delays::all(Duration::from_secs(2)),
            paging: Paging::default(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Delays {
    /// Of every reply.
    pub latency: Duration,
    pub task: Duration,
}

impl Delays {
    /// Replies come at once.
    pub fn all(task: Duration) -> Self {
        Self { latency: Duration::ZERO, task }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Disk {
    /// The API shows it only once the disk is first-class.
    pub id: String,
    pub name: String,
    pub datastore: String,
    pub file: String,
    /// As a guest sees it.
    pub wwn: String,
    pub mib: u64,
    /// Until then, no read shows it.
    pub is_made: bool,
    pub is_first_class: bool,
    /// In CNS's catalogue.
    pub is_listed: bool,
    /// Queries miss it even while it is listed.
    pub eludes_queries: bool,
    /// CNS lists it, although its datastore has lost it.
    pub is_only_listed: bool,
    /// Its VM shows only its path, as when it was attached before it became first-class.
    pub is_anonymous: bool,
    pub keep_after_delete_vm: bool,
    pub cluster_id: Option<String>,
    /// Of its PersistentVolume.
    pub labels: BTreeMap<String, String>,
    /// The namespace and name of its claim, as the vendor's syncer records them.
    pub claim: Option<(String, String)>,
    #[serde(skip)]
    pub created_at: jiff::Timestamp,
    pub policy: Option<String>,
    /// The snapshot that it was restored from, as `<volume>+<snapshot>`.
    pub origin: Option<String>,
    /// The UUID of its VM.
    pub holder: Option<String>,
    /// Which of that VM's places for a disk it has.
    pub slot: usize,
}

impl Disk {
    pub fn path(&self) -> String {
        format!("[{}] {}", self.datastore, self.file)
    }

    /// Empty on the shared datastore.
    pub fn zone(&self) -> &str {
        self.datastore.strip_prefix("ds-").unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Snapshot {
    pub id: String,
    pub disk: String,
    pub description: String,
    pub is_made: bool,
    #[serde(skip)]
    pub(super) taken_at: jiff::Timestamp,
}

impl Snapshot {
    pub fn handle(&self) -> String {
        format!("{}+{}", self.disk, self.id)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Vm {
    pub uuid: String,
    pub reference: String,
    pub zone: String,
    /// How many of its four SCSI controllers are paravirtual. Its boot disk is on the first, and they come last.
    pub paravirtual: usize,
    /// The name of its own snapshot.
    pub snapshot: Option<String>,
    /// The user may not read it.
    pub is_forbidden: bool,
    pub power: Power,
    /// Its host is out of touch, so `power` is only the last that vCenter heard.
    pub is_disconnected: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Power {
    On,
    Off,
    Suspended,
}

impl Vm {
    pub(super) const UNITS: usize = 15;

    /// Slots count through the controllers, and the boot disk has the first.
    pub(super) fn slots(&self) -> std::ops::Range<usize> {
        (4_usize.saturating_sub(self.paravirtual) * Self::UNITS).max(1)..4 * Self::UNITS
    }
}
