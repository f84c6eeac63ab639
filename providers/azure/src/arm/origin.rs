//! What the source of a copy decides about the new disk.

use hawser_provider::{Call, Error, ErrorClass, Origin, Size, SnapshotState};

use super::{Arm, disk_record::DiskRecord, missing, snapshot_record::SnapshotRecord};

/// The vendor restores a snapshot at its own size if that is up to this much more than the claim's.
const SLACK_GIB: u64 = 50;

pub(super) struct CopySource {
    pub id: String,
    /// The number of the zone that a zonal copy must be in.
    pub zone: Option<String>,
    /// The copy is to have the source's exact size, not the one asked for.
    pub keeps_size: bool,
}

impl Arm {
    /// Refuses a source from which no disk of `gib` can be made in `region`.
    pub(super) async fn copy_source(
        &self,
        call: Call<'_>,
        origin: &Origin,
        region: &str,
        gib: i32,
    ) -> Result<CopySource, Error> {
        let (id, home, zone, size) = match origin {
            Origin::Snapshot { id, .. } => {
                let snapshot: SnapshotRecord =
                    self.get(call, id.as_str()).await?.ok_or_else(|| missing(id))?;
                check_ready(&snapshot)?;
                (snapshot.id.clone(), snapshot.region(), None, snapshot.size())
            }
            Origin::Disk { id, .. } => {
                let disk: DiskRecord = self.get(call, id.as_str()).await?.ok_or_else(|| missing(id))?;
                (disk.id.clone(), disk.region(), disk.zone().map(str::to_owned), disk.size())
            }
        };
        if let Some(home) = home.filter(|home| home != region) {
            return Err(Error::invalid(format!("{id} is in {home}, and cannot become a disk in {region}")));
        }
        let excess = size.in_units_of(Size::GIB).saturating_sub(gib.unsigned_abs().into());
        if excess > SLACK_GIB {
            return Err(Error::invalid(format!("{id} holds {size}, and cannot become a disk of {gib}Gi")));
        }
        Ok(CopySource { id, zone, keeps_size: excess > 0 })
    }
}

fn check_ready(snapshot: &SnapshotRecord) -> Result<(), Error> {
    let (class, why) = match snapshot.state() {
        SnapshotState::Ready => return Ok(()),
        SnapshotState::Failed(why) => (ErrorClass::Invalid, why),
        SnapshotState::Deleting => (ErrorClass::NotFound, "it is being deleted".into()),
        _ => (ErrorClass::Conflict, "Azure is still copying its data".into()),
    };
    Err(Error::new(class, format!("{} cannot be restored: {why}", snapshot.id)))
}
