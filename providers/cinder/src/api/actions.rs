//! Each kind of request. OpenStack has no rate limits of its own, so the budgets are only good manners.

use hawser_provider::{Action, Budget, Effect};

const CINDER_READS: Budget = Budget { bucket: "cinder-reads", burst: 200, per_second: 50.0 };
const CINDER_CHANGES: Budget = Budget { bucket: "cinder-changes", burst: 50, per_second: 10.0 };
const NOVA_READS: Budget = Budget { bucket: "nova-reads", burst: 200, per_second: 50.0 };
const NOVA_CHANGES: Budget = Budget { bucket: "nova-changes", burst: 50, per_second: 10.0 };

const fn read(name: &'static str, budget: Budget) -> Action {
    Action { name, effect: Effect::Read, budget }
}

const fn change(name: &'static str, budget: Budget) -> Action {
    Action { name, effect: Effect::Change, budget }
}

pub(crate) const LOG_IN: Action =
    read("tokens.create", Budget { bucket: "keystone", burst: 10, per_second: 2.0 });

pub(crate) const GET_VOLUME: Action = read("volumes.get", CINDER_READS);
pub(crate) const LIST_VOLUMES: Action = read("volumes.list", CINDER_READS);
pub(crate) const CREATE_VOLUME: Action = change("volumes.create", CINDER_CHANGES);
pub(crate) const EXTEND_VOLUME: Action = change("volumes.extend", CINDER_CHANGES);
pub(crate) const DELETE_VOLUME: Action = change("volumes.delete", CINDER_CHANGES);
pub(crate) const GET_METADATA: Action = read("metadata.get", CINDER_READS);
pub(crate) const MERGE_METADATA: Action = change("metadata.merge", CINDER_CHANGES);
pub(crate) const REPLACE_METADATA: Action = change("metadata.replace", CINDER_CHANGES);
pub(crate) const LIST_ATTACHMENTS: Action = read("attachments.list", CINDER_READS);
pub(crate) const LIST_MESSAGES: Action = read("messages.list", CINDER_READS);
pub(crate) const LIST_ZONES: Action = read("zones.list", CINDER_READS);

pub(crate) const GET_SNAPSHOT: Action = read("snapshots.get", CINDER_READS);
pub(crate) const LIST_SNAPSHOTS: Action = read("snapshots.list", CINDER_READS);
pub(crate) const CREATE_SNAPSHOT: Action = change("snapshots.create", CINDER_CHANGES);
pub(crate) const DELETE_SNAPSHOT: Action = change("snapshots.delete", CINDER_CHANGES);
pub(crate) const GET_BACKUP: Action = read("backups.get", CINDER_READS);
pub(crate) const LIST_BACKUPS: Action = read("backups.list", CINDER_READS);
pub(crate) const DELETE_BACKUP: Action = change("backups.delete", CINDER_CHANGES);

pub(crate) const GET_SERVER: Action = read("servers.get", NOVA_READS);
pub(crate) const LIST_SERVERS: Action = read("servers.list", NOVA_READS);
pub(crate) const ATTACH: Action = change("servers.attach", NOVA_CHANGES);
pub(crate) const DETACH: Action = change("servers.detach", NOVA_CHANGES);
