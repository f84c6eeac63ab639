//! What the records of disks, snapshots and VMs have in common.
//!
//! Each record has only the parts that are used. The SDK's models have closed enumerations and required fields that
//! are of no use here, so one odd resource would spoil a whole page.

use hawser_provider::Size;
use serde::Deserialize;

#[derive(Clone, Deserialize)]
pub(super) struct Named {
    pub name: Option<String>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CreationData {
    pub create_option: Option<String>,
    pub source_resource_id: Option<String>,
}

pub(super) fn size(bytes: Option<u64>, gib: Option<i32>) -> Size {
    let whole = || Size::from_gib(gib.and_then(|gib| gib.try_into().ok()).unwrap_or(0));
    bytes.filter(|&bytes| bytes > 0).map_or_else(whole, Size::from_bytes)
}

/// What has no background copy has no percentage.
pub(super) fn is_copying(completion_percent: Option<f64>) -> bool {
    completion_percent.is_some_and(|percent| percent < 100.0)
}

pub(super) fn is(state: &Option<String>, name: &str) -> bool {
    state.as_ref().is_some_and(|state| state.eq_ignore_ascii_case(name))
}
