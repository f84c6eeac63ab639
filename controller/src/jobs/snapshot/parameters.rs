//! A VolumeSnapshotClass, and those of its parameters that belong to Kubernetes.

use std::sync::Arc;

use hawser_provider::Properties;

use crate::{
    cache::View,
    names::RESERVED,
    objects::{Key, Object, SnapshotClass},
    problem::{ClassKind, Problem},
};

/// The snapshot-controller reads these, and puts the result on the content.
const SECRET_KEYS: [&str; 4] = [
    "snapshotter-secret-name",
    "snapshotter-secret-namespace",
    "snapshotter-list-secret-name",
    "snapshotter-list-secret-namespace",
];

pub(super) fn class<'a>(view: View<'a>, name: &str) -> Result<&'a Arc<SnapshotClass>, Problem> {
    const KIND: ClassKind = ClassKind::Snapshot;
    let class =
        view.cache.snapshot_classes.look_up(&Key::cluster(name))?.ok_or_else(|| KIND.missing(name))?;
    class.check_readable()?;
    if class.driver != view.driver.name {
        return Err(KIND.refusal(name, format!("its driver is {}, not {}", class.driver, view.driver.name)));
    }
    match reserved(&class.parameters).find(|key| !SECRET_KEYS.contains(key)) {
        Some(key) => {
            let known = SECRET_KEYS.join(", ");
            Err(KIND
                .refusal(name, format!("unknown parameter {key:?}; under {RESERVED} the keys are {known}")))
        }
        None => Ok(class),
    }
}

pub(super) fn names_a_secret(class: &SnapshotClass) -> bool {
    reserved(&class.parameters).next().is_some()
}

pub(crate) fn for_provider(all: &Properties) -> Properties {
    let own = all.iter().filter(|(key, _)| !key.starts_with(RESERVED));
    own.map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn reserved(parameters: &Properties) -> impl Iterator<Item = &str> {
    parameters.keys().filter_map(|key| key.strip_prefix(RESERVED))
}
