//! File shares and their snapshots.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::model::{Account, Deletion, Estate, Share, key};
use crate::arm::Tags;
use crate::arm::checks::keep_settings;
use crate::arm::error::{Error, Result, ensure};
use crate::arm::paging::page_by_key;
use crate::arm::request::{Input, Reply, SNAPSHOT};

const MOST_SNAPSHOTS: usize = 200;
const MOST_V2_SHARES: usize = 50;

#[derive(Deserialize)]
struct Body {
    #[serde(default)]
    properties: Wanted,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wanted {
    share_quota: Option<u32>,
    enabled_protocols: Option<String>,
    metadata: Option<Tags>,
    #[serde(flatten)]
    settings: Map<String, Value>,
}

pub(super) fn blank(estate: &Estate, account: &Account, name: &str, quota_gib: u32) -> Result<Share> {
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    ensure!(
        (3..=63).contains(&name.len()) && name.split('-').all(is_word),
        Error::new(400, "InvalidResourceName", "The specified resource name contains invalid characters.")
    );
    Ok(Share {
        group: account.group.clone(),
        account: account.name.clone(),
        name: name.into(),
        quota_gib,
        is_nfs: false,
        metadata: Tags::new(),
        settings: Map::new(),
        snapshot: None,
        modified_at: moment(estate),
        deletion: None,
    })
}

/// On a share that exists it is an update, which can lower the quota and replace the metadata.
pub(super) fn put(estate: &mut Estate, input: &Input) -> Result<Reply> {
    if input.get("$expand") == Some("snapshots") {
        return snapshot(estate, input);
    }
    let (account, name) = (estate.parent(input)?, input.text("shareName"));
    if find(estate, input, None).is_ok() {
        return patch(estate, input);
    }
    let is_going =
        |share: &Share| share.deletion.is_some_and(|deletion| estate.arm.now < deletion.name_free_at);
    ensure!(
        !family(estate, &account.name, name).any(is_going),
        Error::new(409, "ShareBeingDeleted", "The specified share is being deleted. Try operation later.")
    );
    let wanted = input.json::<Body>()?.properties;
    let is_nfs = match wanted.enabled_protocols.as_deref() {
        None | Some("SMB") => false,
        Some("NFS") if account.is_premium() => true,
        Some(_) => return Err(bad_value("enabledProtocols")),
    };
    let share = store(estate, &account, Share { is_nfs, ..blank(estate, &account, name, 102_400)? }, wanted)?;
    Ok(Reply::new(201, render(estate, &share)))
}

pub(super) fn patch(estate: &mut Estate, input: &Input) -> Result<Reply> {
    let (account, share) = (estate.parent(input)?, find(estate, input, None)?);
    let share = store(estate, &account, share, input.json::<Body>()?.properties)?;
    Ok(Reply::ok(render(estate, &share)))
}

fn store(estate: &mut Estate, account: &Account, mut share: Share, wanted: Wanted) -> Result<Share> {
    share.quota_gib = wanted.share_quota.unwrap_or(share.quota_gib);
    share.modified_at = moment(estate);
    share.metadata = checked(wanted.metadata.unwrap_or(share.metadata))?;
    let (quotas, known) = match (account.is_v2(), account.is_premium()) {
        (true, _) => (32..=262_144, "accessTier provisionedBandwidthMibps provisionedIops rootSquash"),
        (false, true) => (100..=102_400, "accessTier rootSquash"),
        (false, false) => (1..=102_400, "accessTier rootSquash"),
    };
    ensure!(quotas.contains(&share.quota_gib), bad_value("shareQuota"));
    keep_settings(&mut share.settings, &wanted.settings, known, "FileShareProperties")?;

    // A share that can be undeleted still takes its room.
    let (own, now) = (share.key(), estate.arm.now);
    let takes_room =
        |other: &&Share| other.account == account.name && other.snapshot.is_none() && other.is_kept(now);
    let others = Vec::from_iter(estate.shares.iter().filter(takes_room).filter(|other| other.key() != own));
    let total: u64 = others.iter().copied().chain([&share]).map(|share| u64::from(share.quota_gib)).sum();
    let full = |what| {
        Error::new(409, &format!("TotalShares{what}ExceedsAccountLimit"), "The account's limit is reached.")
    };
    ensure!(account.kind != "FileStorage" || total <= estate.capacity_gib, full("ProvisionedCapacity"));
    ensure!(!account.is_v2() || others.len() < MOST_V2_SHARES, full("Count"));
    estate.shares.put(&own, Some(now), share.clone());
    Ok(share)
}

fn snapshot(estate: &mut Estate, input: &Input) -> Result<Reply> {
    let share = find(estate, input, None)?;
    let metadata = input.json::<Body>()?.properties.metadata.map_or(Ok(share.metadata.clone()), checked)?;
    ensure!(
        snapshots_of(estate, &share).len() < MOST_SNAPSHOTS,
        Error::new(
            409,
            "ShareSnapshotCountExceeded",
            "The total number of snapshots for the share is over the limit."
        )
    );
    let snapshot = Share { metadata, snapshot: Some(moment(estate)), ..share };
    ensure!(
        !estate.shares.ever_held(&snapshot.key()),
        Error::new(409, "ShareSnapshotInProgress", "Another share snapshot operation is in progress.")
    );
    estate.shares.put(&snapshot.key(), Some(estate.arm.now), snapshot.clone());
    Ok(Reply::new(201, render(estate, &snapshot)))
}

pub(super) fn get(estate: &mut Estate, input: &Input) -> Result<Reply> {
    Ok(Reply::ok(render(estate, &find(estate, input, input.get(SNAPSHOT))?)))
}

pub(super) fn delete(estate: &mut Estate, input: &Input) -> Result<Reply> {
    let (account, now) = (estate.parent(input)?, estate.arm.now);
    let Ok(share) = find(estate, input, input.get(SNAPSHOT)) else { return Ok(Reply::new(204, Value::Null)) };
    if share.snapshot.is_none() {
        let snapshots = snapshots_of(estate, &share);
        match input.get("$include") {
            Some("none") => {
                let message = "The share has snapshots and the operation requires no snapshots.";
                ensure!(snapshots.is_empty(), Error::new(409, "ShareHasSnapshots", message));
            }
            None | Some("snapshots" | "leased-snapshots") => {
                snapshots.iter().for_each(|key| estate.shares.remove(key, now))
            }
            Some(_) => return Err(bad_value("$include")),
        }
        let deletion = Deletion {
            name_free_at: now + estate.arm.config.delays.delete,
            kept_until: now + account.retention(),
        };
        let deleted = Share { deletion: Some(deletion), ..share.clone() };
        estate.shares.put(&deleted.key(), Some(now), deleted);
    }
    estate.shares.remove(&share.key(), now);
    Ok(Reply::ok(Value::Null))
}

/// No entry has its metadata.
pub(super) fn list(estate: &mut Estate, input: &Input) -> Result<Reply> {
    let account = estate.parent(input)?;
    let expands = |what| input.text("$expand").split(',').any(|given| given == what);
    let is_listed = |share: &&Share| {
        let is_wanted = (share.snapshot.is_none() || expands("snapshots"))
            && (share.deletion.is_none() || expands("deleted"));
        is_wanted
            && share.account == account.name
            && share.name.starts_with(input.text("$filter"))
            && share.is_kept(estate.arm.now)
    };
    let shares = estate.shares.iter_at(input.seen, "").filter(is_listed).map(|share| (share.key(), share));
    page_by_key(&estate.arm, input, shares, |share| {
        render(estate, &Share { metadata: Tags::new(), ..share.clone() })
    })
}

fn find(estate: &Estate, input: &Input, snapshot: Option<&str>) -> Result<Share> {
    let found = estate.shares.get(&key(&estate.parent(input)?.name, input.text("shareName"), snapshot));
    found.cloned().ok_or_else(|| Error::new(404, "ShareNotFound", "The specified share does not exist."))
}

/// All that has this name: the share, its snapshots and its deleted predecessors.
fn family<'a>(estate: &'a Estate, account: &'a str, name: &'a str) -> impl Iterator<Item = &'a Share> {
    estate.shares.iter().filter(move |share| share.account == account && share.name == name)
}

/// Their keys.
fn snapshots_of(estate: &Estate, share: &Share) -> Vec<String> {
    family(estate, &share.account, &share.name)
        .filter(|other| other.snapshot.is_some())
        .map(Share::key)
        .collect()
}

fn checked(metadata: Tags) -> Result<Tags> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_')
    };
    ensure!(
        metadata.iter().all(|(name, value)| is_name(name) && value.is_ascii()),
        Error::new(
            400,
            "InvalidMetadata",
            "The metadata specified is invalid. It has characters that are not permitted."
        )
    );
    ensure!(
        metadata.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() <= 8 << 10,
        Error::new(
            400,
            "MetadataTooLarge",
            "The size of the specified metadata exceeds the maximum size permitted."
        )
    );
    Ok(metadata)
}

fn moment(estate: &Estate) -> String {
    estate.arm.clock().strftime("%Y-%m-%dT%H:%M:%S.0000000Z").to_string()
}

fn bad_value(name: &str) -> Error {
    Error::new(400, "InvalidHeaderValue", format!("The value of {name} is not in the correct format."))
}

fn render(estate: &Estate, share: &Share) -> Value {
    let mut properties = json!(share.settings);
    properties["shareQuota"] = share.quota_gib.into();
    properties["enabledProtocols"] = if share.is_nfs { "NFS" } else { "SMB" }.into();
    properties["metadata"] = json!(Some(&share.metadata).filter(|metadata| !metadata.is_empty()));
    properties["lastModifiedTime"] = json!(share.modified_at);
    properties["snapshotTime"] = json!(share.snapshot);
    properties["deleted"] = json!(share.deletion.map(|_| true));
    json!({
        "id": format!("{}/fileServices/default/shares/{}", estate.id_of(&share.group, &share.account), share.name),
        "name": share.name,
        "type": "Microsoft.Storage/storageAccounts/fileServices/shares",
        "properties": properties,
    })
}
