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

use super::{InspectError, Inspector, Target, lens::Lens};
use crate::{
    jobs::reclaim::trash::{COPY_PREFIX, heir_of, record_of, revival},
    kube_api::timely,
    names::{PROVISIONER_FINALIZER, RESTORED_AS},
    objects::{Key, Object, PersistentVolume},
    records::{self, Restored, Trashed},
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

/// A claim that a restore has made.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Restoration {
    pub namespace: String,
    pub claim: String,
    pub volume: String,
    /// It is in the namespace of the claim that was deleted.
    pub is_in_place: bool,
}

impl Held {
    pub fn is(&self, target: &Target) -> bool {
        names(target, &self.volume, &self.namespace, &self.claim)
    }

    pub(super) fn of(pv: &PersistentVolume, driver: &'static str) -> Option<Self> {
        let (Trashed { claim, since, expires, .. }, reference) =
            (record_of(pv).ok()??, pv.spec.claim_ref.as_ref()?);
        let state = match pv.spec.persistent_volume_reclaim_policy.as_str() {
            _ if reference.uid != claim || pv.metadata.annotation(RESTORED_AS).is_some() => {
                HeldState::Restoring
            }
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

    /// The restores of `target` that have got as far as giving the volume to a claim.
    pub fn restorations(&self, target: &Target) -> Vec<Restoration> {
        let of = |lens: Lens<'_>, pv: &PersistentVolume| {
            let claim = &lens.view.claim_of(pv).filter(|claim| !claim.metadata.is_deleting())?.metadata;
            let was = records::decode::<Restored>(claim, records::RESTORED).ok()??;
            let Key { namespace, name } = claim.key();
            let found = Restoration {
                namespace: namespace.to_string(),
                claim: name.to_string(),
                volume: pv.name().into(),
                is_in_place: namespace == was.namespace,
            };
            // A tenant can write that record on any claim.
            let is_credible = was.volume == pv.name() || pv.name().starts_with(COPY_PREFIX);
            (is_credible && names(target, &was.volume, &was.namespace, &was.claim)).then_some(found)
        };
        self.lenses().flat_map(|lens| lens.volumes().filter_map(move |pv| of(lens, pv))).collect()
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
        let (existing, deadline) = (timely(claims.get_opt(name)).await?, Instant::now() + patience);
        // Before a deleted volume is replaced, and so changes its name. Not everyone may look.
        if matches!(
            timely(Api::<full::Namespace>::all(self.client.clone()).get_opt(namespace)).await,
            Ok(None)
        ) {
            return Err(InspectError::Refused(format!(
                "namespace {namespace} does not exist. Create it, or choose another with --to"
            )));
        }
        let pv = loop {
            let pv = timely(volumes.get(&held.volume)).await?;
            self.check_restorable(&pv, existing.as_ref()).await?;
            let successor = name_to_bind(&pv, existing.as_ref());
            if successor == held.volume {
                break pv;
            } else if let Some(heir) = self.heir_of(held).filter(|heir| *heir != successor) {
                return Err(InspectError::Refused(format!(
                    "volume {heir} has taken the place of {}",
                    held.volume
                )));
            } else if pv.annotations().contains_key(RESTORED_AS) {
                break replace(&volumes, &pv, successor).await?;
            } else if Instant::now() > deadline {
                return Err(InspectError::Refused(format!(
                    "volume {} keeps changing. Run this again",
                    held.volume
                )));
            }
            // Either this lands or the expiry does, so no copy is made for a disk that is being deleted.
            write(&volumes, &pv, json!({"metadata": {"annotations": {RESTORED_AS: successor}}})).await?;
        };
        let claim: full::PersistentVolumeClaim = match existing {
            Some(claim) => claim,
            None => timely(claims.create(&PostParams::default(), &claim_for(&pv, name, held))).await?,
        };

        let volume = pv.name_any();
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
                None if is_bound && hasten(&claims, name, held).await? => return Ok(volume),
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

    fn heir_of(&self, held: &Held) -> Option<String> {
        let view = self.lens(held.driver)?.view;
        Some(heir_of(view, view.volumes.named(&held.volume)?)?.name().into())
    }

    async fn check_restorable(
        &self,
        pv: &full::PersistentVolume,
        claim: Option<&full::PersistentVolumeClaim>,
    ) -> Result<(), InspectError> {
        let (name, spec) = (pv.name_any(), pv.spec.clone().unwrap_or_default());
        let refuse = |why: String| Err(InspectError::Refused(why));
        require_held(pv)?;
        if let Some(claim) = claim.filter(|it| {
            it.metadata.deletion_timestamp.is_some()
                || it.spec.as_ref().and_then(|spec| spec.volume_name.as_ref())
                    != Some(&name_to_bind(pv, claim))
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

fn names(target: &Target, volume: &str, namespace: &str, claim: &str) -> bool {
    *target == Target::Volume(volume.into())
        || *target == Target::Claim { namespace: namespace.into(), name: claim.into() }
}

fn origin(held: &Held) -> Restored {
    let Held { volume, namespace, claim, .. } = held.clone();
    Restored { volume, namespace, claim, offered: false }
}

/// Whether the claim is bound. Kubernetes found its volume taken, and looks again only in 15 s or when it changes.
async fn hasten(
    claims: &Api<full::PersistentVolumeClaim>,
    name: &str,
    held: &Held,
) -> Result<bool, InspectError> {
    let claim = timely(claims.get(name)).await?;
    let stored = claim.annotations().get(records::RESTORED);
    let record =
        stored.and_then(|text| records::parse(records::RESTORED, text).ok()?).unwrap_or_else(|| origin(held));
    if !record.offered {
        let record = records::encode(&Restored { offered: true, ..record });
        let patch = Patch::Merge(json!({"metadata": {"annotations": {records::RESTORED: record}}}));
        timely(claims.patch(name, &PatchParams::default(), &patch)).await?;
    }
    Ok(claim.status.is_some_and(|status| status.phase.as_deref() == Some("Bound")))
}

fn require_held(pv: &full::PersistentVolume) -> Result<(), InspectError> {
    let policy = pv.spec.as_ref().and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref());
    if stored_record(pv).is_some() && policy != Some("Delete") {
        return Ok(());
    }
    Err(InspectError::Refused(format!(
        "volume {} is no longer held, and its disk may be gone",
        pv.name_any()
    )))
}

fn stored_record(pv: &full::PersistentVolume) -> Option<Trashed> {
    records::parse(records::TRASH, pv.annotations().get(records::TRASH)?).ok()?
}

fn claim_for(pv: &full::PersistentVolume, name: &str, held: &Held) -> full::PersistentVolumeClaim {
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
    let annotations = Some([(records::RESTORED.into(), records::encode(&origin(held)))].into());
    full::PersistentVolumeClaim {
        metadata: ObjectMeta { name: Some(name.into()), annotations, ..ObjectMeta::default() },
        spec: Some(spec),
        status: None,
    }
}

/// No pod can use a volume that is being deleted, so a new claim gets a copy.
fn name_to_bind(pv: &full::PersistentVolume, claim: Option<&full::PersistentVolumeClaim>) -> String {
    let owner = pv.spec.as_ref().and_then(|spec| spec.claim_ref.as_ref()?.uid.clone());
    if pv.metadata.deletion_timestamp.is_none() || claim.is_some_and(|claim| claim.uid() == owner) {
        return pv.name_any();
    }
    format!("{COPY_PREFIX}{}", pv.uid().unwrap_or_default())
}

/// The copy comes first, so that a volume always names the disk. If this stops there, the controller lets `old` go.
async fn replace(
    volumes: &Api<full::PersistentVolume>,
    old: &full::PersistentVolume,
    name: String,
) -> Result<full::PersistentVolume, InspectError> {
    let mut annotations = old.annotations().clone();
    annotations.remove(RESTORED_AS);
    // The period may have run out since the restore began. With no claim on record it starts anew.
    let record =
        stored_record(old).map(|record| records::encode(&Trashed { claim: String::new(), ..record }));
    annotations.extend(record.map(|record| (records::TRASH.into(), record)));
    let metadata = ObjectMeta {
        name: Some(name.clone()),
        labels: old.metadata.labels.clone(),
        annotations: Some(annotations),
        finalizers: Some(vec![PROVISIONER_FINALIZER.into()]),
        ..ObjectMeta::default()
    };
    let copy = match timely(volumes.create(
        &PostParams::default(),
        &full::PersistentVolume { metadata, spec: old.spec.clone(), status: None },
    ))
    .await
    {
        Err(error) if error.is_conflict() => timely(volumes.get(&name)).await?,
        created => created?,
    };
    // Left in place, it would keep the copy's disk from ever being deleted.
    let is_left = |now: &full::PersistentVolume| now.uid() == old.uid() && stored_record(now).is_some();
    while let Some(now) = timely(volumes.get_opt(&old.name_any())).await?.filter(is_left) {
        require_held(&now)?;
        let finalizers = Vec::from_iter(now.finalizers().iter().filter(|it| *it != PROVISIONER_FINALIZER));
        let metadata = json!({"finalizers": finalizers, "annotations": {records::TRASH: null}});
        write(volumes, &now, json!({"metadata": metadata})).await?;
    }
    Ok(copy)
}

/// A conflict, or the volume's end, is left for the caller's next look.
async fn write(
    volumes: &Api<full::PersistentVolume>,
    seen: &full::PersistentVolume,
    mut patch: Value,
) -> Result<(), InspectError> {
    patch["metadata"]["resourceVersion"] = json!(seen.resource_version());
    match timely(volumes.patch(&seen.name_any(), &PatchParams::default(), &Patch::Merge(patch))).await {
        Err(error) if !error.is_conflict() && !error.is_not_found() => Err(error.into()),
        _ => Ok(()),
    }
}
