//! Where a disk lives, as node labels and as Azure names it.

use hawser_provider::{BETA_ZONE_LABEL, Error, ErrorClass, Places, Segment, ZONE_LABEL};

use crate::ids::DiskPath;

pub(crate) const DRIVER_ZONE: &str = "topology.disk.csi.azure.com/zone";
/// Not a node label: the disk's resource ID, so that it can be found with one request.
const DISK: &str = "hawser.dev/disk";

/// An availability zone, which nodes call `<region>-<number>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Zone<'a> {
    pub region: &'a str,
    pub number: &'a str,
}

impl<'a> Zone<'a> {
    fn of(labels: &'a Segment) -> Option<Self> {
        [DRIVER_ZONE, ZONE_LABEL, BETA_ZONE_LABEL].iter().find_map(|key| Self::parse(labels.get(*key)?))
    }

    /// An unzoned node's label is empty, or the number of a fault domain.
    fn parse(label: &'a str) -> Option<Self> {
        let (region, number) = label.rsplit_once('-')?;
        (!region.is_empty() && number.parse::<u8>().is_ok()).then_some(Self { region, number })
    }
}

/// The one zone that a volume's node affinity allows, if it allows no other place.
pub(crate) fn sole_zone(affinity: &[Segment]) -> Option<Zone<'_>> {
    let first = Zone::of(affinity.first()?)?;
    affinity.iter().all(|term| Zone::of(term) == Some(first)).then_some(first)
}

/// The selected node's zone, or else the first that is allowed. `location` is the class's, if it has one, and
/// `source` the zone that a clone is bound to.
pub(crate) fn choose(
    places: Places<'_>,
    location: Option<&str>,
    source: Option<Zone<'_>>,
    disk: &DiskPath,
) -> Result<Segment, Error> {
    let considered = if places.node_labels.is_some() { 1 } else { usize::MAX };
    let mut zones: Vec<_> = places.candidates.iter().take(considered).filter_map(Zone::of).collect();
    if let Some(source) = source {
        if !places.candidates.is_empty() && !zones.contains(&source) {
            return Err(out_of_reach(source, places.node_labels.is_some()));
        }
        zones = vec![source];
    }
    let zone =
        zones.iter().find(|zone| location.is_none_or(|region| zone.region.eq_ignore_ascii_case(region)));
    let label = match (zone, zones.first(), location) {
        (Some(Zone { region, number }), ..) => format!("{region}-{number}"),
        (None, Some(Zone { region, .. }), Some(location)) => {
            return Err(Error::invalid(format!("location is {location}, but the nodes are in {region}")));
        }
        _ => String::new(),
    };
    Ok([(DRIVER_ZONE.into(), label), (DISK.into(), disk.to_string())].into())
}

fn out_of_reach(Zone { region, number }: Zone<'_>, has_node: bool) -> Error {
    let (class, why) = match has_node {
        true => (ErrorClass::WrongMachine, "the selected node is not"),
        false => (ErrorClass::Invalid, "no node that the class allows is"),
    };
    Error::new(class, format!("a clone must be in its source's zone, {region}-{number}, and {why} there"))
        .advise("Use the claim in that zone, or restore a snapshot of the source instead.")
}

/// The topology that a node plugin registers. `None` while no label says whether the node has a zone.
pub(crate) fn of_node(labels: &Segment) -> Option<Segment> {
    let label = labels.get(ZONE_LABEL).or_else(|| labels.get(DRIVER_ZONE))?;
    Some(match Zone::parse(label) {
        Some(_) => [DRIVER_ZONE, ZONE_LABEL].map(|key| (key.into(), label.clone())).into(),
        None => [(DRIVER_ZONE.into(), String::new())].into(),
    })
}

pub(crate) fn zone(placement: &[Segment]) -> Option<Zone<'_>> {
    placement.first().and_then(Zone::of)
}

/// Where the placement says that the disk is. A tenant can edit that.
pub(crate) fn disk(placement: &[Segment]) -> Option<DiskPath> {
    DiskPath::parse(placement.first()?.get(DISK)?).ok()
}

/// The vendor's affinity terms. The empty zone stands for unzoned nodes.
pub(crate) fn reach(region: &str, zones: &[String], zone_redundant: bool) -> Vec<Segment> {
    let labels = match zones {
        _ if zone_redundant => {
            (1..=4).map(|zone| format!("{region}-{zone}")).chain([String::new()]).collect()
        }
        [] => vec![String::new()],
        zones => zones.iter().map(|zone| format!("{region}-{zone}")).collect(),
    };
    labels.into_iter().map(|label| [(DRIVER_ZONE.into(), label)].into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{config, map};

    #[test]
    fn the_selected_node_decides_even_if_it_has_no_zone() {
        let path = DiskPath { group: config().group, name: "d".into() };
        let candidates = [map(&[(DRIVER_ZONE, ""), (ZONE_LABEL, "0")]), map(&[(ZONE_LABEL, "eastus-2")])];
        let choose = |node_labels, location| {
            choose(Places { candidates: &candidates, node_labels }, location, None, &path)
        };
        assert_eq!(choose(None, None).unwrap()[DRIVER_ZONE], "eastus-2");
        assert_eq!(choose(Some(&candidates[0]), None).unwrap()[DRIVER_ZONE], "");
        assert!(choose(None, Some("westus")).unwrap_err().cause.contains("nodes are in eastus"));
    }
}
