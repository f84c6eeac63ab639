//! `hawser trash`: the volumes that are held, and the way back for one.
//!
//! A volume goes from its old claim's UID straight to the new one's, so it is never free for another to take.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as full;
use kube::{
    Api, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{InspectError, Inspector};
use crate::{
    jobs::reclaim::trash::{record_of, revival},
    kube_api::timely,
    names::PROVISIONER_FINALIZER,
    objects::{Object, PersistentVolume},
    records::{self, Trashed},
};

const POLL: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Held {
    pub volume: String,
    pub driver: &'static str,
    /// The claim that it was released by, or is being restored to.
    pub namespace: String,
    pub claim: String,
    pub bytes: Option<u64>,
    pub since: Timestamp,
    pub expires: Timestamp,
    pub state: HeldState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum HeldState {
    Held,
    /// A restore has begun. It does not expire meanwhile.
    Restoring,
    /// It has the policy Delete again.
    Deleting,
}

impl Held {
    pub(super) fn of(pv: &PersistentVolume, driver: &'static str) -> Option<Self> {
        let (Trashed { claim, since, expires, .. }, reference) =
            (record_of(pv).ok()??, pv.spec.claim_ref.as_ref()?);
        let state = match pv.spec.persistent_volume_reclaim_policy.as_str() {
            _ if reference.uid != claim => HeldState::Restoring,
            "Delete" => HeldState::Deleting,
            _ => HeldState::Held,
        };
        let (namespace, claim) = (reference.namespace.to_string(), reference.name.to_string());
        let bytes = pv.capacity().ok().map(|size| size.bytes());
        Some(Self { volume: pv.name().into(), driver, namespace, claim, bytes, since, expires, state })
    }
}

impl Inspector {
    /// The next to expire first.
    pub fn held(&self) -> Vec<Held> {
        let mut held = Vec::from_iter(
            self.lenses().flat_map(|lens| lens.volumes().filter_map(move |pv| Held::of(pv, lens.driver()))),
        );
        held.sort_by_key(|one| one.expires);
        held
    }

    /// Binds a held volume to a new claim, and gives it its policy back. It can be run again after any failure.
    /// Returns the volume's name, which is new if the old object was being deleted.
    pub async fn restore(
        &self,
        held: &Held,
        namespace: &str,
        name: &str,
        patience: Duration,
    ) -> Result<String, InspectError> {
        let (volumes, claims) = (
            Api::<full::PersistentVolume>::all(self.client.clone()),
            Api::namespaced(self.client.clone(), namespace),
        );
        let mut pv = timely(volumes.get(&held.volume)).await?;
        let existing = timely(claims.get_opt(name)).await?;
        self.check_restorable(&pv, existing.as_ref()).await?;
        if pv.metadata.deletion_timestamp.is_some() {
            pv = replace(&volumes, &pv).await?;
        }
        let claim: full::PersistentVolumeClaim = match existing {
            Some(claim) => claim,
            None => timely(claims.create(&PostParams::default(), &claim_for(&pv, name))).await?,
        };

        let (volume, deadline) = (pv.name_any(), Instant::now() + patience);
        loop {
            (self.progress)("Waiting for Kubernetes to bind the claim");
            let pv = timely(volumes.get(&volume)).await?;
            let is_its = pv
                .spec
                .as_ref()
                .and_then(|spec| spec.claim_ref.as_ref())
                .is_some_and(|it| it.uid == claim.uid());
            let is_bound =
                is_its && pv.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Bound"));
            let patch = match stored_record(&pv) {
                None if is_bound => return Ok(volume),
                Some(record) if is_bound => Some(revival(&record)),
                _ if is_its => None,
                _ => {
                    self.check_restorable(&pv, Some(&claim)).await?;
                    let reference = json!({"namespace": namespace, "name": name, "uid": claim.uid(), "resourceVersion": claim.resource_version()});
                    Some(json!({"spec": {"claimRef": reference}}))
                }
            };
            match patch {
                Some(patch) => write(&volumes, &pv, patch).await?,
                None => sleep(POLL).await,
            }
            if Instant::now() > deadline {
                return Err(InspectError::Refused(format!(
                    "claim {namespace}/{name} is not bound yet. The disk is safe; run this again"
                )));
            }
        }
    }

    async fn check_restorable(
        &self,
        pv: &full::PersistentVolume,
        claim: Option<&full::PersistentVolumeClaim>,
    ) -> Result<(), InspectError> {
        let (name, spec) = (pv.name_any(), pv.spec.clone().unwrap_or_default());
        let refuse = |why: String| Err(InspectError::Refused(why));
        if stored_record(pv).is_none() || spec.persistent_volume_reclaim_policy.as_deref() == Some("Delete") {
            return refuse(format!("volume {name} is no longer held, and its disk may be gone"));
        }
        if let Some(claim) = claim.filter(|it| {
            it.metadata.deletion_timestamp.is_some()
                || it.spec.as_ref().and_then(|spec| spec.volume_name.as_ref()) != Some(&name)
        }) {
            return refuse(format!(
                "another claim is named {}. Delete that one, or give this one another name with --to",
                claim.name_any()
            ));
        }
        // Another restore may be half done.
        let reference = spec.claim_ref.unwrap_or_default();
        let api = Api::<full::PersistentVolumeClaim>::namespaced(
            self.client.clone(),
            &reference.namespace.unwrap_or_default(),
        );
        match timely(api.get_opt(&reference.name.unwrap_or_default())).await? {
            Some(owner)
                if owner.uid() == reference.uid && claim.is_none_or(|claim| claim.uid() != owner.uid()) =>
            {
                refuse(format!("volume {name} is being restored to claim {}", owner.name_any()))
            }
            _ => Ok(()),
        }
    }
}

fn stored_record(pv: &full::PersistentVolume) -> Option<Trashed> {
    records::parse(records::TRASH, pv.annotations().get(records::TRASH)?).ok()?
}

fn claim_for(pv: &full::PersistentVolume, name: &str) -> full::PersistentVolumeClaim {
    let volume = pv.spec.clone().unwrap_or_default();
    let spec = full::PersistentVolumeClaimSpec {
        volume_name: Some(pv.name_any()),
        // An empty name, since none at all would mean the default class.
        storage_class_name: Some(volume.storage_class_name.unwrap_or_default()),
        volume_attributes_class_name: volume.volume_attributes_class_name,
        access_modes: volume.access_modes,
        volume_mode: volume.volume_mode,
        resources: Some(full::VolumeResourceRequirements { requests: volume.capacity, limits: None }),
        ..Default::default()
    };
    full::PersistentVolumeClaim {
        metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() },
        spec: Some(spec),
        status: None,
    }
}

/// No claim binds to an object that is being deleted. The copy comes first, so that a volume always names the disk.
async fn replace(
    volumes: &Api<full::PersistentVolume>,
    old: &full::PersistentVolume,
) -> Result<full::PersistentVolume, InspectError> {
    let name = format!("restored-{}", old.uid().unwrap_or_default());
    let ObjectMeta { labels, annotations, .. } = old.metadata.clone();
    let metadata = ObjectMeta { name: Some(name.clone()), labels, annotations, ..ObjectMeta::default() };
    let copy = match timely(volumes.create(
        &PostParams::default(),
        &full::PersistentVolume { metadata, spec: old.spec.clone(), status: None },
    ))
    .await
    {
        Err(error) if error.is_conflict() => timely(volumes.get(&name)).await?,
        created => created?,
    };
    let finalizers = Vec::from_iter(old.finalizers().iter().filter(|it| *it != PROVISIONER_FINALIZER));
    write(
        volumes,
        old,
        json!({"metadata": {"finalizers": finalizers, "annotations": {records::TRASH: null}}}),
    )
    .await?;
    Ok(copy)
}

/// A conflict is left for the caller's next look.
async fn write(
    volumes: &Api<full::PersistentVolume>,
    seen: &full::PersistentVolume,
    mut patch: Value,
) -> Result<(), InspectError> {
    patch["metadata"]["resourceVersion"] = json!(seen.resource_version());
    match timely(volumes.patch(&seen.name_any(), &PatchParams::default(), &Patch::Merge(patch))).await {
        Err(error) if !error.is_conflict() => Err(error.into()),
        _ => Ok(()),
    }
}
