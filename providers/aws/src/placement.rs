//! Where a volume lives, as node labels and as EC2 names it.

use std::{fmt, slice};

use hawser_provider::{BETA_ZONE_LABEL, Error, ErrorClass, Places, Segment, ZONE_LABEL};

pub(crate) const DRIVER_ZONE: &str = "topology.ebs.csi.aws.com/zone";
const ZONE_ID: &str = "topology.k8s.aws/zone-id";

/// The first that is present wins.
const ZONE_KEYS: [&str; 3] = [ZONE_LABEL, DRIVER_ZONE, ZONE_ID];

/// In the order of an Outpost's ARN.
const OUTPOST_KEYS: [&str; 4] = [
    "topology.ebs.csi.aws.com/partition",
    "topology.ebs.csi.aws.com/region",
    "topology.ebs.csi.aws.com/account-id",
    "topology.ebs.csi.aws.com/outpost-id",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Zone {
    Name(String),
    Id(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place {
    pub zone: Option<Zone>,
    pub outpost_arn: Option<String>,
}

impl Place {
    pub(crate) const CLONE_ADVICE: &str =
        "Run the pod in the source's zone, or restore a snapshot, which works in any zone.";

    /// Whether a volume that is there would be here, as far as can be told.
    pub(crate) fn admits(&self, zone: &str, zone_id: Option<&str>, outpost_arn: Option<&str>) -> bool {
        let in_zone = match &self.zone {
            Some(Zone::Name(name)) => name == zone,
            Some(Zone::Id(id)) => zone_id.is_none_or(|zone_id| zone_id == id),
            None => true,
        };
        in_zone && self.outpost_arn.as_deref().is_none_or(|arn| Some(arn) == outpost_arn)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.outpost_arn, &self.zone) {
            (Some(name), _) | (None, Some(Zone::Name(name) | Zone::Id(name))) => f.pad(name),
            (None, None) => f.pad("any zone"),
        }
    }
}

/// [`choose`] for a clone, which stays with its source. `source` is that volume's node affinity.
pub(crate) fn choose_beside(source: &[Segment], places: Places<'_>) -> Result<Vec<Segment>, Error> {
    let place_of =
        |labels: &Segment| read(&choose(slice::from_ref(labels), &mut Vec::new())).unwrap_or_default();
    let homes: Vec<_> = source
        .iter()
        .filter_map(|labels| {
            let (_, zone) =
                [ZONE_LABEL, DRIVER_ZONE, BETA_ZONE_LABEL].into_iter().find_map(|key| label(labels, key))?;
            Some((zone, place_of(labels).outpost_arn))
        })
        .collect();
    let has_node = places.node_labels.is_some();
    let candidates =
        if has_node { places.candidates.get(..1).unwrap_or_default() } else { places.candidates };
    let Some((home, _)) = homes.first().filter(|_| !candidates.is_empty()) else {
        // Only a selected node says where it must be. EC2 is asked where the source is.
        return Ok(if has_node { choose(candidates, &mut Vec::new()) } else { Vec::new() });
    };
    let fits = |labels: &&Segment| {
        homes.iter().any(|(zone, arn)| place_of(labels).admits(zone, None, arn.as_deref()))
    };
    if let Some(labels) = candidates.iter().find(fits) {
        return Ok(choose(slice::from_ref(labels), &mut Vec::new()));
    }
    let (class, why) = match has_node {
        true => (ErrorClass::WrongMachine, format!("the selected node is in {}", place_of(&candidates[0]))),
        false => (ErrorClass::Invalid, "no allowed node is there".to_owned()),
    };
    Err(Error::new(class, format!("a clone stays with its source in {home}, and {why}"))
        .advise(Place::CLONE_ADVICE))
}

/// The labels that matter in the first candidate that has a zone. Empty if there are none.
pub(crate) fn choose(candidates: &[Segment], warnings: &mut Vec<String>) -> Vec<Segment> {
    let zoned = candidates.iter().find(|candidate| zone_label(candidate).is_some());
    let Some(candidate) = zoned.or(candidates.first()) else { return Vec::new() };
    if zoned.is_none() {
        warnings
            .push(format!("no allowed node has the label {ZONE_LABEL}, so the region's first zone is used"));
    }
    let mut outpost: Vec<_> = OUTPOST_KEYS.iter().filter_map(|key| label(candidate, key)).collect();
    if (1..OUTPOST_KEYS.len()).contains(&outpost.len()) {
        warnings.push(format!("Outpost labels are ignored unless all are set: {}", OUTPOST_KEYS.join(", ")));
        outpost.clear();
    }
    let chosen = segment(zone_label(candidate).into_iter().chain(outpost));
    if chosen.is_empty() { Vec::new() } else { vec![chosen] }
}

/// Reads what [`choose`] returned. It was stored on the claim, where a tenant can edit it.
pub(crate) fn read(placement: &[Segment]) -> Result<Place, Error> {
    let malformed = |why: String| Error::invalid(format!("the volume's placement is malformed: {why}"));
    let labels = match placement {
        [] => return Ok(Place::default()),
        [labels] => labels,
        several => return Err(malformed(format!("it has {} places, not one", several.len()))),
    };
    for (key, value) in labels {
        if !ZONE_KEYS.iter().chain(&OUTPOST_KEYS).any(|known| known == key) {
            return Err(malformed(format!("{key:?} is not a zone or Outpost label")));
        }
        if !is_label_value(value) {
            return Err(malformed(format!("{value:?} is not a value for {key}")));
        }
    }
    let outpost_arn = match OUTPOST_KEYS.map(|key| labels.get(key)) {
        [None, None, None, None] => None,
        [Some(partition), Some(region), Some(account), Some(id)] => {
            Some(format!("arn:{partition}:outposts:{region}:{account}:outpost/{id}"))
        }
        _ => return Err(malformed(format!("an Outpost needs all of {}", OUTPOST_KEYS.join(", ")))),
    };
    let zone = zone_label(labels).map(|(key, value)| match key {
        ZONE_ID => Zone::Id(value.to_owned()),
        _ => Zone::Name(value.to_owned()),
    });
    Ok(Place { zone, outpost_arn })
}

/// The labels of the nodes that can attach a volume. `None` if the ARN cannot be read.
pub(crate) fn reachable_from(zone: &str, outpost_arn: Option<&str>) -> Option<Segment> {
    let mut labels = vec![(ZONE_LABEL, zone)];
    if let Some(arn) = outpost_arn.filter(|arn| !arn.is_empty()) {
        let ["arn", partition, _, region, account, resource] = arn.split(':').collect::<Vec<_>>()[..] else {
            return None;
        };
        let id = resource.strip_prefix("outpost/")?;
        labels.extend(OUTPOST_KEYS.into_iter().zip([partition, region, account, id]));
    }
    Some(segment(labels))
}

/// The topology that a node plugin registers. Only the labels can show that the node is on an Outpost.
pub(crate) fn of_node(labels: &Segment) -> Option<Segment> {
    let (_, zone) = label(labels, ZONE_LABEL).or_else(|| label(labels, DRIVER_ZONE))?;
    let outpost: Option<Vec<_>> = OUTPOST_KEYS.iter().map(|key| label(labels, key)).collect();
    let always = [(ZONE_LABEL, zone), (DRIVER_ZONE, zone), ("kubernetes.io/os", "linux")];
    Some(segment(always.into_iter().chain(outpost.unwrap_or_default())))
}

fn zone_label(labels: &Segment) -> Option<(&'static str, &str)> {
    ZONE_KEYS.iter().find_map(|key| label(labels, key))
}

fn label<'a>(labels: &'a Segment, key: &'static str) -> Option<(&'static str, &'a str)> {
    labels.get(key).filter(|value| !value.is_empty()).map(|value| (key, value.as_str()))
}

fn segment<'a>(labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Segment {
    labels.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn is_label_value(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::map;

    const ARN: &str = "arn:aws:outposts:us-west-2:111122223333:outpost/op-1";

    #[test]
    fn the_first_candidate_with_a_zone_is_cut_down_to_one_label() {
        let os = ("kubernetes.io/os", "linux");
        let labels = [(ZONE_LABEL, "a"), (DRIVER_ZONE, "b"), (ZONE_ID, "use1-az1"), os];
        let zones = [Zone::Name("a".into()), Zone::Name("b".into()), Zone::Id("use1-az1".into())];
        for (first, zone) in zones.into_iter().enumerate() {
            let candidates = [map(&[os]), map(&labels[first..]), map(&[(ZONE_LABEL, "later")])];
            let chosen = choose(&candidates, &mut Vec::new());
            assert_eq!(chosen, [map(&[labels[first]])]);
            assert_eq!(read(&chosen).unwrap().zone, Some(zone));
        }
    }

    #[test]
    fn an_outpost_survives_the_trip_through_labels() {
        let node = reachable_from("us-west-2a", Some(ARN)).unwrap();
        let chosen = choose(std::slice::from_ref(&node), &mut Vec::new());
        assert_eq!(chosen, [node]);
        assert_eq!(read(&chosen).unwrap().outpost_arn.unwrap(), ARN);
        assert_eq!(reachable_from("us-west-2a", Some("op-1")), None);
    }

    #[test]
    fn labels_that_say_too_little_are_dropped_with_a_warning() {
        let mut warnings = Vec::new();
        assert_eq!(choose(&[map(&[(OUTPOST_KEYS[3], "op-1")])], &mut warnings), []);
        assert_eq!(warnings.len(), 2, "{warnings:?}");
    }

    #[test]
    fn a_clone_goes_only_where_its_source_is() {
        let zones = [map(&[(ZONE_LABEL, "a")]), map(&[(ZONE_LABEL, "b")])];
        let beside = |source: &[Segment], node_labels| {
            choose_beside(source, Places { candidates: &zones, node_labels }).map_err(|error| error.class)
        };
        assert_eq!(beside(&[map(&[(BETA_ZONE_LABEL, "b")])], None), Ok(zones[1..].to_vec()));
        assert_eq!(beside(&[map(&[(DRIVER_ZONE, "c")])], None), Err(ErrorClass::Invalid));
        assert_eq!(beside(&zones[1..], Some(&zones[0])), Err(ErrorClass::WrongMachine));
        assert_eq!(beside(&[], Some(&zones[0])), Ok(zones[..1].to_vec()));
        assert_eq!(beside(&[], None), Ok(vec![]));
    }

    #[test]
    fn an_edited_placement_is_refused() {
        for placement in [
            vec![map(&[(ZONE_LABEL, "a")]), map(&[(ZONE_LABEL, "b")])],
            vec![map(&[(ZONE_LABEL, "")])],
            vec![map(&[(ZONE_LABEL, "a&b=c")])],
            vec![map(&[("zone", "a")])],
            vec![map(&[(ZONE_LABEL, "a"), (OUTPOST_KEYS[3], "op-1")])],
        ] {
            assert!(read(&placement).unwrap_err().cause.contains("malformed"), "{placement:?}");
        }
    }
}
