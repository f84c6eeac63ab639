//! `hawser status`. It asks the cloud nothing.

use std::collections::{BTreeMap, btree_map::Entry};

use jiff::Timestamp;
use serde::Serialize;

use super::{Inspector, Leadership, Lens};
use crate::{
    jobs::Outlook,
    objects::{Object, zones},
    problem::Severity,
    records::{self, VolumeLimit},
};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    pub time: Timestamp,
    pub drivers: Vec<DriverStatus>,
    pub unread: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DriverStatus {
    pub driver: &'static str,
    pub leadership: Option<Leadership>,
    pub zones: Vec<ZoneVolumes>,
    /// Fullest first.
    pub nodes: Vec<NodeSlots>,
    /// Oldest first.
    pub pending: Vec<Pending>,
}

/// Each volume counts once.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ZoneVolumes {
    /// Empty for those that name none, and a list for those in several.
    pub zone: String,
    pub attached: usize,
    /// And not attached.
    pub bound: usize,
    pub available: usize,
    pub released: usize,
    pub failed: usize,
    pub bytes: u64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeSlots {
    pub node: String,
    pub used: usize,
    /// The one that the scheduler goes by, else the one that Hawser has published.
    pub limit: Option<u32>,
    pub is_registered: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Pending {
    /// As in the metrics.
    pub operation: &'static str,
    pub object: String,
    pub since: Option<Timestamp>,
    /// What the cluster shows to be in the way, else the controller's last failure.
    pub waiting_for: Option<String>,
}

impl Inspector {
    pub async fn status(&self) -> Status {
        let mut drivers = Vec::new();
        for lens in self.lenses() {
            drivers.push(DriverStatus {
                driver: lens.driver(),
                leadership: lens.leadership().await,
                zones: by_zone(lens),
                nodes: slots(lens),
                pending: pending(lens).await,
            });
        }
        Status { time: self.now, drivers, unread: self.unread() }
    }

    /// The nodes whose plugin has registered and that have room, emptiest first.
    pub fn nodes_with_room(&self, driver: &str) -> Vec<String> {
        let has_room =
            |it: &NodeSlots| it.is_registered && it.limit.is_none_or(|most| it.used < most as usize);
        let nodes = self.lens(driver).map(slots).unwrap_or_default();
        nodes.into_iter().rev().filter(has_room).map(|slots| slots.node).collect()
    }
}

fn by_zone(lens: Lens<'_>) -> Vec<ZoneVolumes> {
    let mut rows = BTreeMap::<String, ZoneVolumes>::new();
    for pv in lens.volumes() {
        let row = rows.entry(zones(&pv.spec.node_affinity.places())).or_default();
        let is_attached = lens.view.attachments_of_volume(pv.name()).any(|one| one.status.attached);
        *match pv.status.phase.as_str() {
            _ if is_attached => &mut row.attached,
            "Bound" => &mut row.bound,
            "Released" => &mut row.released,
            "Failed" => &mut row.failed,
            _ => &mut row.available,
        } += 1;
        row.bytes = row.bytes.saturating_add(pv.capacity().unwrap_or_default().bytes());
    }
    rows.into_iter().map(|(zone, row)| ZoneVolumes { zone, ..row }).collect()
}

fn slots(lens: Lens<'_>) -> Vec<NodeSlots> {
    let view = lens.view;
    let of_node = |name: &str| {
        let registration = view.csi_nodes.named(name).and_then(|node| node.registration(lens.driver()));
        let published = || {
            let record =
                records::decode::<VolumeLimit>(&view.nodes.named(name)?.metadata, &view.names.volume_limit);
            Some(record.ok()??.limit)
        };
        NodeSlots {
            node: name.into(),
            used: view.attachments_on(name).count(),
            limit: registration.and_then(|it| it.allocatable.as_ref()?.count).or_else(published),
            is_registered: registration.is_some(),
        }
    };
    let mut nodes =
        Vec::from_iter(view.hosts.names().map(of_node).filter(|it| it.is_registered || it.used > 0));
    let room = |it: &NodeSlots| i64::from(it.limit.unwrap_or(u32::MAX)) - it.used as i64;
    nodes.sort_by_key(room);
    nodes
}

async fn pending(lens: Lens<'_>) -> Vec<Pending> {
    // One list for each kind of failure, however many objects wait.
    let (mut failures, mut pending) = (BTreeMap::new(), Vec::new());
    for Outlook { activity, subject, since, problem } in Outlook::all(lens.view, &lens.inspector.cluster_id) {
        let mut waiting_for = problem.filter(|it| it.severity() != Severity::Silent).map(|it| it.to_string());
        if waiting_for.is_none() {
            let events = match failures.entry(activity.failure()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    new.insert(lens.inspector.last_events(&activity.failure().to_string()).await)
                }
            };
            let prefix = format!("Cannot {}: ", activity.verb());
            let last = events.get(&*subject.uid).filter(|(time, _)| *time >= since);
            waiting_for = last.map(|(_, message)| message.strip_prefix(&prefix).unwrap_or(message).into());
        }
        pending.push(Pending {
            operation: activity.label(),
            object: subject.to_string(),
            since,
            waiting_for,
        });
    }
    pending.sort_by_key(|work| work.since.unwrap_or(Timestamp::MAX));
    pending
}
