//! Pools that only some nodes should use.

use hawser_provider::{Error, ErrorClass, Segment};
use serde::Deserialize;

use crate::ids::check_name;

pub(crate) const CONSTRAINED_POOLS: &str = "topologyConstrainedPools";

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ConstrainedPool {
    pub(crate) pool_name: String,
    #[serde(default)]
    pub(crate) data_pool: String,
    domain_segments: Vec<Domain>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Domain {
    domain_label: String,
    value: String,
}

impl ConstrainedPool {
    /// The nodes that it serves.
    pub(crate) fn place(&self, driver: &str) -> Segment {
        self.domain_segments.iter().map(|it| (key_of(driver, &it.domain_label), it.value.clone())).collect()
    }
}

pub(crate) fn parse(text: &str) -> Result<Vec<ConstrainedPool>, Error> {
    let pools: Vec<ConstrainedPool> = serde_json::from_str(text)
        .map_err(|error| Error::invalid(format!("{CONSTRAINED_POOLS} is not a list of pools: {error}")))?;
    for pool in &pools {
        check_name("poolName", &pool.pool_name)?;
        if !pool.data_pool.is_empty() {
            check_name("dataPool", &pool.data_pool)?;
        }
    }
    Ok(pools)
}

/// The best of `places` that has a pool.
pub(crate) fn choose<'a>(
    pools: &'a [ConstrainedPool],
    places: &'a [Segment],
) -> Result<(&'a ConstrainedPool, &'a Segment), Error> {
    if places.is_empty() {
        let error = Error::invalid(format!("{CONSTRAINED_POOLS} needs nodes with a topology"));
        return Err(error.advise("Give the controller and the node plugin --rbd-domain-labels"));
    }
    let serves = |pool: &ConstrainedPool, place: &Segment| {
        let holds = |domain: &Domain| {
            place.iter().any(|(key, value)| domain_of(key) == domain.domain_label && *value == domain.value)
        };
        pool.domain_segments.iter().all(holds)
    };
    places.iter().find_map(|place| Some((pools.iter().find(|pool| serves(pool, place))?, place))).ok_or_else(
        || {
            Error::new(
                ErrorClass::WrongMachine,
                format!("no pool in {CONSTRAINED_POOLS} serves {:?}", places[0]),
            )
        },
    )
}

/// What a node registers for its `labels`.
pub(crate) fn of_node(driver: &str, domain_labels: &[String], labels: &Segment) -> Result<Segment, Error> {
    let entry = |label: &String| {
        let value =
            labels.get(label).ok_or_else(|| Error::invalid(format!("the Node has no label {label}")))?;
        Ok((key_of(driver, label), value.clone()))
    };
    domain_labels.iter().map(entry).collect()
}

fn key_of(driver: &str, label: &str) -> String {
    format!("topology.{}/{}", driver.to_lowercase(), domain_of(label))
}

fn domain_of(label: &str) -> &str {
    label.split_once('/').map_or(label, |(_, domain)| domain)
}
