//! The zones of a new disk, and the type that suits its node.

use hawser_provider::{BETA_ZONE_LABEL, Error, ErrorClass, Places, Plan, Segment, ZONE_LABEL};

use super::{Blueprint, origin::Original};
use crate::{
    ids::{self, Home, Location},
    machine_type,
};

pub(crate) const ZONE: &str = "topology.gke.io/zone";
const ZONE_KEYS: [&str; 2] = [ZONE, ZONE_LABEL];
const TYPE_PREFIX: &str = "disk-type.gke.io/";
/// Keeps what `type: dynamic` chose where no node label does. It never reaches an affinity.
const CHOSEN_TYPE: &str = "hawser.dev/disk-type";

pub(crate) fn choose(blueprint: &Blueprint, places: Places<'_>, home: &Home) -> Result<Plan, Error> {
    let mut warnings = blueprint.warnings.clone();
    let unlabelled = Segment::new();
    let mut zoned: Vec<_> =
        places.candidates.iter().filter_map(|place| Some((label(place, &ZONE_KEYS)?, place))).collect();
    let original = blueprint.content.original();
    if zoned.is_empty() {
        let (whose, zone) = match original.and_then(Original::first_zone) {
            Some(zone) => ("source", zone),
            None => ("controller", home.zone.as_str()),
        };
        warnings.push(format!("no allowed node has the label {ZONE}, so the {whose}'s zone {zone} is used"));
        zoned.push((zone, &unlabelled));
    }

    let mut suited = zoned.iter().map(|&(zone, place)| {
        let labels = places.node_labels.unwrap_or(place);
        if !blueprint.pools.is_empty() && !blueprint.pools.contains_key(zone) {
            return Err(Error::new(
                ErrorClass::WrongMachine,
                format!("parameter storage-pools has no pool in zone {zone}"),
            ));
        }
        original.map_or(Ok(()), |original| original.check_zone(zone, blueprint.regional))?;
        Ok((zone, labels, disk_type(blueprint, labels)?))
    });
    let first = suited.next().ok_or_else(|| Error::invalid("no zone is allowed"))?;
    let (zone, labels, disk_type) = match first {
        Err(error) if places.node_labels.is_none() => {
            suited.find_map(Result::ok).ok_or(Error { class: ErrorClass::Invalid, ..error })?
        }
        first => first?,
    };

    let mut zones = vec![zone];
    if blueprint.regional {
        let needed = original.and_then(|original| original.zone_besides(zone));
        let suits = |other: &str| {
            other != zone
                && ids::region_of(other) == ids::region_of(zone)
                && needed.is_none_or(|one| one == other)
        };
        let others = || zoned.iter().filter(|(other, _)| suits(other));
        let second =
            others().find(|(_, place)| takes(place, disk_type, blueprint)).or_else(|| others().next());
        let (second, _) = second.ok_or_else(|| {
            Error::invalid(match needed {
                Some(needed) => {
                    format!("a regional clone needs its source's zone {needed}, which is not allowed")
                }
                None => format!("a regional disk needs two zones of one region, and only {zone} is allowed"),
            })
            .advise("Name two zones in the class's allowedTopologies, or add a node in a second zone.")
        })?;
        zones.push(second);
    }

    let labelled = is_labelled(labels, disk_type);
    if blueprint.type_affinity == Some(true) && !labelled {
        warnings.push(format!(
            "parameter use-allowed-disk-topology is ignored: the node lacks the label {TYPE_PREFIX}{disk_type}=true"
        ));
    }
    let type_entry = if labelled && blueprint.type_affinity != Some(false) {
        Some(type_label(disk_type))
    } else {
        blueprint.is_dynamic().then(|| (CHOSEN_TYPE.into(), disk_type.into()))
    };
    let segment = |zone: &str| [(ZONE.into(), zone.into())].into_iter().chain(type_entry.clone()).collect();
    let placement: Vec<Segment> = zones.into_iter().map(segment).collect();
    Placement::read(blueprint, &placement)?;
    Ok(Plan { placement, warnings })
}

/// The disk's own zones, narrowed to the nodes that are labelled for its type if its first node was.
pub(crate) fn affinity(blueprint: &Blueprint, placement: &[Segment], zones: &[Segment]) -> Vec<Segment> {
    let labelled = blueprint.types.iter().find(|name| placement.iter().any(|place| is_labelled(place, name)));
    let narrow =
        |zone: &Segment| zone.clone().into_iter().chain(labelled.map(|name| type_label(name))).collect();
    zones.iter().map(narrow).collect()
}

/// The zones in a volume's affinity. An in-tree regional volume may have both in one value.
pub(super) fn zones_in(affinity: &[Segment]) -> impl Iterator<Item = &str> {
    let values = affinity
        .iter()
        .filter_map(|place| label(place, &ZONE_KEYS).or_else(|| label(place, &[BETA_ZONE_LABEL])));
    values.flat_map(|zones| zones.split("__"))
}

/// The disk type that [`affinity`] has narrowed a volume to.
pub(super) fn type_in(affinity: &[Segment]) -> Option<&str> {
    affinity.iter().flat_map(Segment::keys).find_map(|key| key.strip_prefix(TYPE_PREFIX))
}

/// What [`choose`] decided.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Placement<'a> {
    pub location: Location,
    pub zones: Vec<&'a str>,
    pub disk_type: &'a str,
}

impl<'a> Placement<'a> {
    /// `stored` was kept on the claim, where a tenant can edit it.
    pub(crate) fn read(blueprint: &'a Blueprint, stored: &'a [Segment]) -> Result<Self, Error> {
        let read = || {
            let zones = stored.iter().map(|place| label(place, &ZONE_KEYS)).collect::<Option<Vec<_>>>()?;
            let location = match (&zones[..], blueprint.regional) {
                ([zone], false) => Location::parse("zones", zone)?,
                ([one, other], true) if one != other && ids::region_of(one) == ids::region_of(other) => {
                    Location::Region(ids::region_of(one)?.into())
                }
                _ => return None,
            };
            let first = stored.first()?;
            let chosen = |name: &&String| {
                !blueprint.is_dynamic() || is_labelled(first, name) || first.get(CHOSEN_TYPE) == Some(name)
            };
            Some(Self { location, zones, disk_type: blueprint.types.iter().find(chosen)? })
        };
        read().ok_or_else(|| Error::invalid(format!("the disk's placement is malformed: {stored:?}")))
    }
}

fn disk_type<'a>(blueprint: &'a Blueprint, labels: &Segment) -> Result<&'a str, Error> {
    let found = blueprint.eligible.iter().find(|name| takes(labels, name, blueprint));
    found.map(String::as_str).ok_or_else(|| {
        let machine = label(labels, &machine_type::LABELS).map_or("the node".into(), |name| format!("machine type {name}"));
        let cause = format!("{machine} cannot take a disk of type {}", blueprint.eligible.join(" or "));
        Error::new(ErrorClass::WrongMachine, cause).advise(format!(
            "Run the pod on another machine family, or use a class with another type or with type: dynamic. If the \
             machine does take the type, label the node {TYPE_PREFIX}TYPE=true."
        ))
    })
}

/// A node that is labelled with its disk types knows better than our table.
fn takes(labels: &Segment, disk_type: &str, blueprint: &Blueprint) -> bool {
    if labels.keys().any(|key| key.starts_with(TYPE_PREFIX)) {
        return is_labelled(labels, disk_type);
    }
    label(labels, &machine_type::LABELS)
        .is_none_or(|name| !machine_type::refuses(name, disk_type, blueprint.confidential))
}

fn type_label(disk_type: &str) -> (String, String) {
    (format!("{TYPE_PREFIX}{disk_type}"), "true".into())
}

fn is_labelled(labels: &Segment, disk_type: &str) -> bool {
    let (key, value) = type_label(disk_type);
    labels.get(&key) == Some(&value)
}

fn label<'a>(labels: &'a Segment, keys: &[&str]) -> Option<&'a str> {
    keys.iter().filter_map(|&key| labels.get(key)).map(String::as_str).find(|value| !value.is_empty())
}
