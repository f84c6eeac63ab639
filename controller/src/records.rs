//! What Hawser stores in annotations. Every later release must read these forms.

use hawser_provider::{DiskId, MachineId, Operation, Properties, Segment, TagChanges};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{objects::Meta, problem::Problem};

pub(crate) const INTENT: &str = "hawser.dev/intent";
pub(crate) const TARGET: &str = "hawser.dev/target";
pub(crate) const ADMITTED: &str = "hawser.dev/admitted";
pub(crate) const TAKING: &str = "hawser.dev/snapshot";
pub(crate) const STAND_DOWN: &str = "hawser.dev/stand-down";
pub(crate) const FAILOVER: &str = "hawser.dev/failover";
pub(crate) const FORCED: &str = "hawser.dev/forced";
pub(crate) const TRASH: &str = "hawser.dev/trash";
pub(crate) const RESTORED: &str = "hawser.dev/restored";
pub(crate) const TAGS: &str = "hawser.dev/tags";

const VERSION: u32 = 1;

/// On a claim: the attempt at making its disk. Tenants can edit it, so nothing in it picks what is deleted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Intent {
    /// The claim's UID. On a copy of the claim the intent means nothing.
    pub(crate) claim: String,
    pub(crate) attempt: u32,
    /// Present from just before the create is sent until the attempt is known to have left nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) placement: Option<Vec<Segment>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) operation: Option<Operation>,
    /// The UID of the class that the attempt follows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) class: Option<String>,
    #[serde(default)]
    pub(crate) stock_outs: u32,
    /// How often the attempt has been taken up again. It only serves to change the claim.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) repeats: Option<u32>,
}

impl Intent {
    pub(crate) fn first(claim: &Meta) -> Self {
        Self {
            claim: claim.uid.to_string(),
            attempt: 1,
            placement: None,
            operation: None,
            class: None,
            stock_outs: 0,
            repeats: None,
        }
    }

    pub(crate) fn placement(&self) -> &[Segment] {
        self.placement.as_deref().unwrap_or_default()
    }

    /// What stands between this attempt and the next.
    pub(crate) fn withdrawn(&self) -> Self {
        Self {
            attempt: self.attempt.saturating_add(1),
            placement: None,
            operation: None,
            class: None,
            repeats: None,
            ..self.clone()
        }
    }
}

/// On a VolumeAttachment: which disk goes to which machine. It outlives the Node and the volume.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Target {
    pub(crate) disk: DiskId,
    /// The sidecars' node ID annotation as of this record. If they differ, a sidecar has attached since.
    pub(crate) node_id: String,
    pub(crate) machine: MachineId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) machine_uid: Option<String>,
    /// An attach or detach that may still be running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) operation: Option<Operation>,
}

/// On a VolumeAttachment of a driver with a gate: which machine its node was.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Admitted {
    /// `None` if the Node had gone by the time that we took the attachment over.
    pub(crate) machine: Option<String>,
    /// The attacher's finalizer was there before, so the vendor has a detach of its own to do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) vendors: bool,
}

/// On a VolumeSnapshotContent, until it is ready: what it takes to find and finish its snapshot without the class.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Taking {
    pub(crate) parameters: Properties,
    /// How many requests have been recorded.
    pub(crate) sent: u32,
    /// The last one's snapshot has failed, and may have been deleted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) discarded: bool,
}

/// On a Node: how many of the driver's volumes it can take.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct VolumeLimit {
    pub(crate) machine: MachineId,
    pub(crate) limit: u32,
}

/// On a Node: the topology that its plugin is to register, where only the cloud knows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) machine: MachineId,
    pub(crate) place: Segment,
}

/// On a Node, from its taint until it is ready again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FailedOver {
    /// The one whose leader lifts the taint.
    pub(crate) driver: String,
    pub(crate) cause: String,
    /// The cloud showed the machine off or gone. Otherwise it was only fenced.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) off: bool,
}

/// On a VolumeAttachment: it was deleted while its node was not ready, and had the volume in use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Forced {}

/// On a volume that is held.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Trashed {
    /// The UID of the claim that released it. With any other `claimRef` it does not expire.
    pub(crate) claim: String,
    /// The one that it had.
    pub(crate) policy: String,
    pub(crate) since: Timestamp,
    pub(crate) expires: Timestamp,
    /// It has had its policy back. If it has Retain even so, that is an operator's rescue.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) expired: bool,
}

/// On a claim that `hawser trash restore` made: what it was asked for, so that a repeat finds its work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Restored {
    pub(crate) volume: String,
    pub(crate) namespace: String,
    pub(crate) claim: String,
    /// The volume names this claim. Writing that makes Kubernetes look at the claim again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) offered: bool,
}

/// On a volume: the tags that stand for its claim's labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tagged {
    pub(crate) tags: TagChanges,
    /// The cloud has yet to confirm them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) pending: bool,
    /// Each label that is left out, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) refused: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    v: u32,
    #[serde(flatten)]
    record: T,
}

pub(crate) fn encode(record: &impl Serialize) -> String {
    serde_json::to_string(&Versioned { v: VERSION, record }).expect("records hold only strings and numbers")
}

/// A damaged record reads as none. One from a later release is an error, since acting on half of it is unsafe.
pub(crate) fn decode<T: DeserializeOwned>(meta: &Meta, key: &str) -> Result<Option<T>, Problem> {
    meta.annotation(key).map_or(Ok(None), |text| parse(key, text))
}

pub(crate) fn parse<T: DeserializeOwned>(key: &str, text: &str) -> Result<Option<T>, Problem> {
    #[derive(Deserialize)]
    struct Header {
        v: u32,
    }

    match serde_json::from_str(text) {
        Ok(Header { v: VERSION }) => Ok(serde_json::from_str(text).ok()),
        Ok(Header { v }) => Err(Problem::NewerRecord { key: key.to_owned(), version: v }),
        Err(_) => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read<T: DeserializeOwned>(text: &str) -> Result<Option<T>, Problem> {
        decode(&Meta { annotations: [("key", text)].into(), ..Meta::default() }, "key")
    }

    #[test]
    fn version_1_keeps_its_form() {
        let intent = r#"{"v":1,"claim":"u","attempt":2,"placement":[{"zone":"a"}],"operation":"op","class":"c","stockOuts":1}"#;
        assert_eq!(encode(&read::<Intent>(intent).unwrap().unwrap()), intent);
        let repeated = r#"{"v":1,"claim":"u","attempt":1,"stockOuts":0,"repeats":2}"#;
        assert_eq!(encode(&read::<Intent>(repeated).unwrap().unwrap()), repeated);
        let target = r#"{"v":1,"disk":"d","nodeId":"n","machine":"m","machineUid":"u","operation":"op"}"#;
        assert_eq!(encode(&read::<Target>(target).unwrap().unwrap()), target);
        let taking = r#"{"v":1,"parameters":{"k":"v"},"sent":2}"#;
        assert_eq!(encode(&read::<Taking>(taking).unwrap().unwrap()), taking);
        for admitted in [r#"{"v":1,"machine":"m"}"#, r#"{"v":1,"machine":null,"vendors":true}"#] {
            assert_eq!(encode(&read::<Admitted>(admitted).unwrap().unwrap()), admitted);
        }
        let place = r#"{"v":1,"machine":"m","place":{"zone":"a"}}"#;
        assert_eq!(encode(&read::<Place>(place).unwrap().unwrap()), place);
        let failover = r#"{"v":1,"driver":"d","cause":"c"}"#;
        assert_eq!(encode(&read::<FailedOver>(failover).unwrap().unwrap()), failover);
        assert_eq!(encode(&Forced {}), r#"{"v":1}"#);
        let trash = r#"{"v":1,"claim":"u","policy":"Delete","since":"2026-01-01T00:00:00Z","expires":"2026-01-08T00:00:00Z"}"#;
        assert_eq!(encode(&read::<Trashed>(trash).unwrap().unwrap()), trash);
        let tags = r#"{"v":1,"tags":{"a":"1","b":null},"pending":true,"refused":["r"]}"#;
        assert_eq!(encode(&read::<Tagged>(tags).unwrap().unwrap()), tags);
        let limit = r#"{"v":1,"machine":"m","limit":25}"#;
        assert_eq!(encode(&read::<VolumeLimit>(limit).unwrap().unwrap()), limit);
    }

    #[test]
    fn a_damaged_record_is_none_and_a_newer_one_is_refused() {
        assert_eq!(read::<Intent>("{"), Ok(None));
        assert_eq!(read::<Intent>(r#"{"v":1,"claim":7}"#), Ok(None));
        assert_eq!(read::<Intent>(r#"{"v":2}"#), Err(Problem::NewerRecord { key: "key".into(), version: 2 }));
    }

    #[test]
    fn any_record_reads_back_and_no_part_of_one_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (attempt, stock_outs, share) = (rng.u32(..), rng.u32(..), rng.usize(..100));
            let mut text = || (0..rng.usize(..9)).map(|_| rng.char('\0'..'\u{100}')).collect::<String>();
            let (placement, operation) =
                (Some(vec![[(text(), text())].into()]), Some(Operation::new(text())));
            let intent = Intent {
                repeats: Some(1),
                claim: text(),
                attempt,
                placement,
                operation,
                class: Some(text()),
                stock_outs,
            };
            let target = Target {
                disk: DiskId::new(text()),
                node_id: text(),
                machine: MachineId::new(text()),
                machine_uid: Some(text()),
                operation: None,
            };
            assert_eq!(read(&encode(&target)), Ok(Some(target)));
            let stored = encode(&intent);
            assert_eq!(read(&stored), Ok(Some(intent)));
            let part = &stored[..stored.floor_char_boundary(stored.len() * share / 100)];
            assert_eq!(read::<Intent>(part), Ok(None), "{part}");
        }
    }
}
