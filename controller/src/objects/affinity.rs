use std::collections::BTreeSet;

use hawser_provider::Segment;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::Text;

/// More places than any cloud has for one disk.
const MOST_PLACES: usize = 64;

/// A volume's node affinity. It is rarely read, so it is kept as text, which the volumes of one zone share.
#[derive(Clone, Debug, Default)]
pub(crate) struct Affinity(Text);

impl<'de> Deserialize<'de> for Affinity {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(input).map(|raw| Self(Text::shared(raw.get())))
    }
}

impl Affinity {
    /// Any one of these. Only `In` can name a place.
    pub(crate) fn places(&self) -> Vec<Segment> {
        use k8s_openapi::api::core::v1::VolumeNodeAffinity;

        let required = serde_json::from_str(&self.0).ok().and_then(|all: VolumeNodeAffinity| all.required);
        let places =
            required.into_iter().flat_map(|required| required.node_selector_terms).flat_map(|term| {
                let labels =
                    term.match_expressions.into_iter().flatten().filter(|label| label.operator == "In");
                labels.fold(vec![Segment::new()], |so_far, label| {
                    let with = |place: &Segment, value: &String| {
                        place.clone().into_iter().chain([(label.key.clone(), value.clone())]).collect()
                    };
                    let values = || label.values.iter().flatten();
                    let places = so_far.iter().flat_map(|place| values().map(|value| with(place, value)));
                    places.take(MOST_PLACES).collect()
                })
            });
        places.filter(|place| !place.is_empty()).take(MOST_PLACES).collect()
    }
}

/// Such as "eu-west-1a, eu-west-1b". Empty if the places name none.
pub(crate) fn zones(places: &[Segment]) -> String {
    let labels = places.iter().flatten().filter(|(key, value)| key.contains("zone") && !value.is_empty());
    Vec::from_iter(BTreeSet::from_iter(labels.map(|(_, zone)| zone.as_str()))).join(", ")
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn terms_and_values_are_alternatives() {
        let term = |operator, zones: &[&str]| json!({"matchExpressions": [{"key": "zone", "operator": operator, "values": zones}]});
        let terms = [term("In", &["a", "b"]), term("NotIn", &["x"]), term("In", &["c"])];
        let affinity: Affinity = from_value(json!({"required": {"nodeSelectorTerms": terms}})).unwrap();
        assert_eq!(json!(affinity.places()), json!([{"zone": "a"}, {"zone": "b"}, {"zone": "c"}]));
        assert_eq!(from_value::<Affinity>(json!(7)).unwrap().places(), []);
    }
}
