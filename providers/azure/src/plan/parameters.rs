//! Reads class parameters and volume attributes. Keys ignore case, and enumerated values do not.

use std::collections::BTreeMap;

use hawser_provider::{Error, Properties};

pub(super) const DISK_KEYS: [&str; 29] = [
    "attachDiskInitialDelay",
    "cachingMode",
    "diskAccessID",
    "diskEncryptionSetID",
    "diskEncryptionType",
    "DiskIOPSReadWrite",
    "DiskMBpsReadWrite",
    "diskName",
    "enableAsyncAttach",
    "enableBursting",
    "enablePerformancePlus",
    "fsType",
    "kind",
    "location",
    "LogicalSectorSize",
    "maxShares",
    "networkAccessPolicy",
    "perfProfile",
    "publicNetworkAccess",
    "resourceGroup",
    "skuName",
    "storageAccountType",
    "subscriptionID",
    "tags",
    "tagValueDelimiter",
    "userAgent",
    "writeAcceleratorEnabled",
    "zoned",
    DEVICE_SETTING,
];

/// A prefix. The node plugin reads these.
pub(crate) const DEVICE_SETTING: &str = "device-setting/";

/// Refuses a key that is not `known`, and two spellings of one key that disagree.
pub fn check_keys(parameters: &Properties, known: &[&str]) -> Result<(), Error> {
    let mut seen = BTreeMap::new();
    for (key, value) in parameters {
        let name = if key.to_lowercase().starts_with(DEVICE_SETTING) { DEVICE_SETTING } else { key };
        if !known.iter().any(|known| known.eq_ignore_ascii_case(name)) {
            let known = known.join(", ").replace(DEVICE_SETTING, &format!("{DEVICE_SETTING}*"));
            return Err(Error::invalid(format!("unknown parameter {key:?}; known are {known}")));
        }
        if let Some((other, _)) = seen.insert(meaning(key), (key, value)).filter(|(_, other)| *other != value)
        {
            return Err(Error::invalid(format!("parameters {other:?} and {key:?} disagree; keep one")));
        }
    }
    Ok(())
}

/// `class` with `mutable` laid over it, however each spells its keys.
pub fn overlaid(class: &Properties, mutable: &Properties) -> Properties {
    let kept = class.iter().filter(|(key, _)| mutable.keys().all(|other| meaning(other) != meaning(key)));
    kept.chain(mutable).map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn meaning(key: &str) -> String {
    if key.eq_ignore_ascii_case("storageAccountType") { "skuname".into() } else { key.to_lowercase() }
}

/// An empty value counts as none.
pub fn attribute<'a>(properties: &'a Properties, key: &str) -> Option<&'a str> {
    let found = properties.iter().find(|(name, value)| name.eq_ignore_ascii_case(key) && !value.is_empty());
    found.map(|(_, value)| value.as_str())
}

pub fn choice(
    properties: &Properties,
    key: &str,
    allowed: &[&'static str],
) -> Result<Option<&'static str>, Error> {
    let pick = |value: &str| allowed.iter().copied().find(|known| *known == value);
    read(properties, key, &format!("one of {}", allowed.join(", ")), pick)
}

pub fn count(properties: &Properties, key: &str) -> Result<Option<i32>, Error> {
    read(properties, key, "a whole number, 1 or more", |value| value.parse().ok().filter(|n| *n >= 1))
}

/// `what` describes the values that `parse` accepts.
pub fn read<'a, T>(
    properties: &'a Properties,
    key: &str,
    what: &str,
    parse: impl Fn(&'a str) -> Option<T>,
) -> Result<Option<T>, Error> {
    let refuse = |value| Error::invalid(format!("{key} is {value:?}, but must be {what}"));
    attribute(properties, key).map(|value| parse(value).ok_or_else(|| refuse(value))).transpose()
}

/// For a switch that the vendor takes as off unless it is `true`.
pub(super) fn switch(properties: &Properties, key: &str, warnings: &mut Vec<String>) -> bool {
    let value = attribute(properties, key).unwrap_or("false");
    let on = value.eq_ignore_ascii_case("true");
    if !on && !value.eq_ignore_ascii_case("false") {
        warnings.push(format!("{key} is {value:?}, which is taken as false"));
    }
    on
}
