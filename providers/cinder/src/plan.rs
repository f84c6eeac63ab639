//! What a class and a claim ask for, and in which zones it may be made.

use hawser_provider::{
    Access, DiskSpec, Error, Origin, Places, Plan, Properties, Segment, Size, VolumeMode, ZONE_LABEL,
};

use crate::ids::quoted;

pub(crate) const ZONE: &str = "topology.cinder.csi.openstack.org/zone";
pub(crate) const AFFINITY: &str = "cinder.csi.openstack.org/affinity";
pub(crate) const ANTI_AFFINITY: &str = "cinder.csi.openstack.org/anti-affinity";
pub(crate) const ZONES_DIFFER: &str = "If storage and compute zones differ and Nova allows cross-zone attachments, \
     set ignore-volume-az = true under [BlockStorage] in the cloud config";

/// Each costs a request, and tenants write them.
const MOST_HINTS: usize = 16;
/// Of a name in Cinder, in characters.
const LONGEST_NAME: usize = 255;

/// How a volume's zone bears on the nodes that can use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Zoning {
    /// Only nodes in the zone of the same name can.
    Matched,
    /// `ignore-volume-az`.
    Ignored,
    /// Nodes register no topology.
    Off,
}

/// The parts of a [`DiskSpec`] that need checking.
pub(crate) struct Order<'a> {
    pub(crate) gib: u32,
    pub(crate) volume_type: Option<&'a str>,
    pub(crate) availability: Option<&'a str>,
    /// Names or IDs of volumes whose storage host it is to share, and to avoid.
    pub(crate) affinity: Vec<&'a str>,
    pub(crate) anti_affinity: Vec<&'a str>,
}

impl<'a> Order<'a> {
    pub(crate) fn of(spec: &'a DiskSpec) -> Result<Self, Error> {
        if let Some(key) = spec.mutable_parameters.keys().next() {
            let cause =
                format!("parameter {} is refused: Cinder volumes take no VolumeAttributesClass", quoted(key));
            return Err(Error::invalid(cause));
        }
        if spec.mode == VolumeMode::Filesystem && spec.access.contains(&Access::ReadWriteMany) {
            let cause = "ReadWriteMany needs volumeMode Block, since two writers would corrupt a file system";
            return Err(Error::invalid(cause));
        }
        let name = |key: &str| {
            let value = spec.parameters.get(key).filter(|value| !value.is_empty());
            value.map(|value| checked_name(key, value)).transpose()
        };
        Ok(Self {
            gib: gib(spec.size)?,
            volume_type: name("type")?,
            availability: name("availability")?,
            affinity: hints(&spec.parameters, AFFINITY)?,
            anti_affinity: hints(&spec.parameters, ANTI_AFFINITY)?,
        })
    }
}

pub(crate) fn gib(size: Size) -> Result<u32, Error> {
    let gib = i32::try_from(size.in_units_of(Size::GIB).max(1));
    gib.map(i32::unsigned_abs)
        .map_err(|_| Error::invalid(format!("{size} is more than Cinder's limit of {} GiB", i32::MAX)))
}

fn checked_name<'a>(key: &str, name: &'a str) -> Result<&'a str, Error> {
    if name.chars().count() > LONGEST_NAME {
        return Err(Error::invalid(format!("{key} has a name of more than {LONGEST_NAME} characters")));
    }
    Ok(name)
}

fn hints<'a>(parameters: &'a Properties, key: &str) -> Result<Vec<&'a str>, Error> {
    let list = parameters.get(key).map_or("", String::as_str);
    let names =
        Vec::from_iter(list.split(|c: char| c == ',' || c.is_whitespace()).filter(|name| !name.is_empty()));
    if names.len() > MOST_HINTS {
        return Err(Error::invalid(format!("{key} names more than {MOST_HINTS} volumes")));
    }
    names.into_iter().map(|name| checked_name(key, name)).collect()
}

/// The first place is where the volume goes. Any others are where a copy may follow its source to, or under
/// [`Zoning::Ignored`] where it may be used.
pub(crate) fn plan(spec: &DiskSpec, places: Places<'_>, zoning: Zoning) -> Result<Plan, Error> {
    let order = Order::of(spec)?;
    let placement = match zoning {
        Zoning::Off => Vec::new(),
        Zoning::Ignored => places.candidates.to_vec(),
        Zoning::Matched => {
            let zones = matched_zones(order.availability, spec.origin.as_ref(), places)?;
            zones.into_iter().map(in_zone).collect()
        }
    };
    Ok(Plan {
        placement,
        warnings: ignored(&spec.parameters, &["type", "availability", AFFINITY, ANTI_AFFINITY]),
    })
}

fn matched_zones<'a>(
    wanted: Option<&'a str>,
    origin: Option<&Origin>,
    places: Places<'a>,
) -> Result<Vec<&'a str>, Error> {
    let mut zones = zones_of(places.candidates);
    match wanted {
        Some(zone) if zones.is_empty() || zones.contains(&zone) => return Ok(vec![zone]),
        Some(zone) => {
            let cause = format!(
                "availability is {}, but the nodes that may use the volume are in {}",
                quoted(zone),
                zones.join(", ")
            );
            return Err(Error::invalid(format!("{cause}. {ZONES_DIFFER}")));
        }
        None if origin.is_some() && places.node_labels.is_none() => {}
        None => zones.truncate(1),
    }
    Ok(zones)
}

/// In order, each once.
pub(crate) fn zones_of(places: &[Segment]) -> Vec<&str> {
    let mut zones = Vec::new();
    for zone in places.iter().filter_map(|place| place.get(ZONE).or(place.get(ZONE_LABEL))) {
        if !zones.contains(&zone.as_str()) {
            zones.push(zone.as_str());
        }
    }
    zones
}

pub(crate) fn in_zone(zone: &str) -> Segment {
    [(ZONE.into(), zone.into())].into()
}

/// The vendor's controller passes over unknown keys in silence.
fn ignored(parameters: &Properties, known: &[&str]) -> Vec<String> {
    let unknown = parameters.keys().filter(|key| !known.contains(&key.as_str()));
    unknown.map(|key| format!("parameter {} means nothing to Cinder, and is ignored", quoted(key))).collect()
}

/// What a VolumeSnapshotClass asks for.
pub(crate) struct SnapshotOrder {
    /// Cinder takes no snapshot of an attached volume without it.
    pub(crate) in_use: bool,
    pub(crate) warnings: Vec<String>,
}

impl SnapshotOrder {
    pub(crate) fn of(parameters: &Properties) -> Result<Self, Error> {
        let get = |key: &str| parameters.get(key).map_or("", String::as_str);
        if !["", "snapshot"].contains(&get("type")) {
            let cause = format!(
                "type is {}, and only snapshot is supported: Hawser makes no backups",
                quoted(get("type"))
            );
            return Err(Error::invalid(cause));
        }
        let in_use = match get("force-create").to_ascii_lowercase().as_str() {
            "true" | "t" | "1" => true,
            "false" | "f" | "0" | "" => false,
            other => {
                return Err(Error::invalid(format!(
                    "force-create is {}, but must be true or false",
                    quoted(other)
                )));
            }
        };
        Ok(Self { in_use, warnings: ignored(parameters, &["type", "force-create"]) })
    }
}

#[cfg(test)]
mod tests {
    use hawser_provider::{ClaimName, DiskName, SnapshotId};

    use super::*;
    use crate::fixtures::{VOLUME, map};

    fn spec(parameters: &[(&str, &str)]) -> DiskSpec {
        DiskSpec {
            name: DiskName::new("pvc-1"),
            claim: ClaimName { namespace: "default".into(), name: "data".into() },
            cluster_id: "cluster".into(),
            size: Size::GIB,
            mode: VolumeMode::Filesystem,
            access: vec![Access::ReadWriteOnce],
            fs_type: None,
            parameters: map(parameters),
            mutable_parameters: map(&[]),
            origin: None,
        }
    }

    fn zones(spec: &DiskSpec, is_selected: bool, zoning: Zoning) -> Result<String, Error> {
        let candidates = ["b", "c", "a"].map(in_zone);
        let places = Places { candidates: &candidates, node_labels: is_selected.then_some(&candidates[0]) };
        Ok(zones_of(&plan(spec, places, zoning)?.placement).concat())
    }

    #[test]
    fn the_class_beats_the_node_and_an_unplaced_copy_may_follow_its_source() {
        let origin = Some(Origin::Snapshot { id: SnapshotId::new(VOLUME), size: None });
        let copy = DiskSpec { origin, ..spec(&[]) };
        for (spec, is_selected, zoning, expected) in [
            (&spec(&[]), false, Zoning::Matched, "b"),
            (&spec(&[("availability", "a")]), true, Zoning::Matched, "a"),
            (&spec(&[("availability", "nova")]), true, Zoning::Ignored, "bca"),
            (&spec(&[("availability", "nova")]), true, Zoning::Off, ""),
            (&copy, false, Zoning::Matched, "bca"),
            (&copy, true, Zoning::Matched, "b"),
        ] {
            assert_eq!(zones(spec, is_selected, zoning).unwrap(), expected);
        }
    }

    #[test]
    fn what_cannot_be_honoured_is_named_and_an_unknown_key_is_a_warning() {
        for (spec, cause) in [
            (spec(&[("availability", "nova")]), "in b, c, a. If storage and compute zones differ"),
            (spec(&[("type", &"x".repeat(256))]), "type has a name of more than 255"),
            (spec(&[(AFFINITY, &"x, ".repeat(17))]), "more than 16 volumes"),
            (DiskSpec { access: vec![Access::ReadWriteMany], ..spec(&[]) }, "needs volumeMode Block"),
            (DiskSpec { size: Size::from_bytes(u64::MAX), ..spec(&[]) }, "Cinder's limit"),
            (DiskSpec { mutable_parameters: map(&[("iops", "1")]), ..spec(&[]) }, "\"iops\" is refused"),
        ] {
            let error = zones(&spec, true, Zoning::Matched).unwrap_err();
            assert!(error.cause.contains(cause), "{error}");
        }
        let plan = plan(&spec(&[("Type", "ssd")]), Places::default(), Zoning::Off).unwrap();
        assert_eq!(plan.warnings, ["parameter \"Type\" means nothing to Cinder, and is ignored"]);
    }

    #[test]
    fn a_snapshot_class_is_checked() {
        let in_use = |key, value| SnapshotOrder::of(&map(&[(key, value)])).map(|order| order.in_use);
        assert_eq!([in_use("force-create", "True"), in_use("type", "snapshot")], [Ok(true), Ok(false)]);
        assert!(in_use("type", "backup").unwrap_err().cause.contains("no backups"));
        assert!(in_use("force-create", "yes").unwrap_err().cause.contains("true or false"));
    }
}
