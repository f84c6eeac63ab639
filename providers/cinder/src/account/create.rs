//! Making a volume.

use hawser_provider::{Call, Created, DiskSpec, DiskState, Error, ErrorClass, Origin, Segment};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{CLUSTER_ID, Project, VENDOR_CLUSTER, attach::no_volume, disks::state_of, operations::Work};
use crate::{
    api::{
        Request, Service, actions,
        records::{Volume, Zone},
    },
    ids::{Uuid, quoted},
    plan::{AFFINITY, ANTI_AFFINITY, Order, ZONES_DIFFER, Zoning, zones_of},
};

const NAMESPACE: &str = "csi.storage.k8s.io/pvc/namespace";

#[derive(Deserialize)]
struct Accepted {
    id: Uuid,
}

/// What a copy is made from.
struct Source {
    /// The request's field for it.
    field: &'static str,
    id: Uuid,
    /// A backup has none that matters.
    zone: Option<String>,
}

impl Project {
    /// Cinder has no token against repeats and allows a name twice, so the name is looked for first.
    pub(super) async fn create_volume(
        &self,
        call: Call<'_>,
        spec: &DiskSpec,
        placement: &[Segment],
    ) -> Result<Created, Error> {
        let order = Order::of(spec)?;
        let existing = self.volumes_named(call, spec.name.as_str()).await?;
        if let Some(volume) = existing.iter().find(|volume| state_of(volume) != DiskState::Deleting) {
            return Ok(Created::Pending(Work::Create(volume.id.clone()).operation()));
        }

        let source = match &spec.origin {
            Some(origin) => Some(self.source(call, origin).await?),
            None => None,
        };
        let zone = match order.availability {
            Some(zone) => Some(zone.to_owned()),
            None => {
                self.choose_zone(call, placement, source.as_ref().and_then(|source| source.zone.as_deref()))
                    .await?
            }
        };
        let mut volume = json!({
            "name": spec.name,
            "description": "Created by OpenStack Cinder CSI driver",
            "size": order.gib,
            "volume_type": order.volume_type,
            "availability_zone": zone,
            "metadata": {
                VENDOR_CLUSTER: self.clouds.options.cluster,
                CLUSTER_ID: spec.cluster_id,
                NAMESPACE: spec.claim.namespace,
                "csi.storage.k8s.io/pvc/name": spec.claim.name,
                "csi.storage.k8s.io/pv/name": spec.name,
            },
        });
        if let Some(source) = &source {
            volume[source.field] = json!(source.id);
        }
        let mut body = json!({"volume": volume});
        for (hint, key, names) in [
            ("same_host", AFFINITY, &order.affinity),
            ("different_host", ANTI_AFFINITY, &order.anti_affinity),
        ] {
            if !names.is_empty() {
                body["OS-SCH-HNT:scheduler_hints"][hint] = self.neighbours(call, spec, key, names).await?;
            }
        }

        let microversion = source.filter(|source| source.field == "backup_id").map(|_| "3.47");
        let request = Request {
            microversion,
            ..Request::post(Service::Cinder, &actions::CREATE_VOLUME, &["volumes"], body)
        };
        let Accepted { id } = self.api.fetch(call, request, "volume").await?;
        Ok(Created::Pending(Work::Create(id).operation()))
    }

    async fn source(&self, call: Call<'_>, origin: &Origin) -> Result<Source, Error> {
        let (field, id, volume) = match origin {
            Origin::Disk { id, .. } => {
                let id = Uuid::volume(id.as_str())?;
                ("source_volid", id.clone(), id)
            }
            Origin::Snapshot { id, .. } => {
                let id = Uuid::snapshot(id.as_str())?;
                let gone =
                    || Error::new(ErrorClass::NotFound, format!("Cinder has no snapshot or backup {id}"));
                let copy = self.copy(call, &id).await?.ok_or_else(gone)?;
                if copy.is_backup {
                    return Ok(Source { field: "backup_id", id, zone: None });
                }
                ("snapshot_id", id, copy.record.volume_id)
            }
        };
        let volume = self.api.one::<Volume>(call, &volume).await?.ok_or_else(|| no_volume(&volume))?;
        Ok(Source { field, id, zone: volume.availability_zone })
    }

    /// `None` leaves it to Cinder, which takes a copy's source's zone, or else its default.
    async fn choose_zone(
        &self,
        call: Call<'_>,
        placement: &[Segment],
        of_source: Option<&str>,
    ) -> Result<Option<String>, Error> {
        let (allowed, zoning) = (zones_of(placement), self.clouds.zoning());
        let Some(&first) = allowed.first() else { return Ok(None) };
        match of_source {
            Some(_) if zoning == Zoning::Ignored => return Ok(None),
            Some(zone) if allowed.contains(&zone) => return Ok(Some(zone.into())),
            _ => {}
        }
        // Cinder may be set up to replace an unknown zone in silence, with one that no node is in.
        let request = Request::get(Service::Cinder, &actions::LIST_ZONES, &["os-availability-zone"]);
        let zones: Vec<Zone> = self.api.fetch(call, request, "availabilityZoneInfo").await?;
        let zones = Vec::from_iter(zones.iter().map(|zone| zone.name.as_str()));
        if zones.contains(&first) {
            return Ok(Some(first.into()));
        }
        if zoning == Zoning::Ignored {
            return Ok(None);
        }
        let places = Vec::from_iter(call.members().into_iter().map(|member| member.place));
        let has_storage_elsewhere = zones_of(&places).iter().any(|zone| zones.contains(zone));
        let class = if has_storage_elsewhere { ErrorClass::OutOfCapacity } else { ErrorClass::Invalid };
        let cause = format!("Cinder has no zone {}, only {}", quoted(first), quoted(&zones.join(", ")));
        Err(Error::new(class, cause).advise(ZONES_DIFFER))
    }

    /// Tenants write the hints. So they may name only their own namespace's volumes, and learn nothing of others.
    async fn neighbours(
        &self,
        call: Call<'_>,
        spec: &DiskSpec,
        key: &str,
        names: &[&str],
    ) -> Result<Value, Error> {
        let mut ids = Vec::new();
        for name in names {
            let mut volumes = match Uuid::parse(name) {
                Some(id) => Vec::from_iter(self.api.one::<Volume>(call, &id).await?),
                None => self.volumes_named(call, name).await?,
            };
            volumes.retain(|volume| {
                volume.mark(NAMESPACE) == Some(spec.claim.namespace.as_str())
                    && volume.mark(VENDOR_CLUSTER) == Some(self.clouds.options.cluster.as_str())
            });
            let [volume] = &volumes[..] else {
                let cause = format!(
                    "{key} names {}, which is not one volume of a claim in this namespace",
                    quoted(name)
                );
                return Err(Error::invalid(cause)
                    .advise("Give the name of its PersistentVolume, or its ID in Cinder"));
            };
            ids.push(volume.id.clone());
        }
        Ok(json!(ids))
    }
}
