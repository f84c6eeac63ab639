//! From a StorageClass and a claim to the disk to ask for.

pub(crate) mod parameters;
mod sku;
mod snapshot;
pub(crate) mod tags;
#[cfg(test)]
mod tests;
mod update;

use hawser_provider::{Access, DiskSpec, Error, Origin, Properties, Size, VolumeMode};

pub(crate) use self::{
    parameters::{DEVICE_SETTING, attribute, read},
    sku::{Performance, Sku},
    snapshot::{LOCAL_PREFIX, SnapshotPaths, SnapshotPlan},
    update::{Current, Goal, Update},
};
use self::{
    parameters::{DISK_KEYS, choice, count, switch},
    sku::PREMIUM_V2,
};
use crate::{
    Config,
    ids::{self, DiskPath, Group, LONGEST_NAME},
};

const ACCESS_POLICIES: [&str; 3] = ["AllowAll", "AllowPrivate", "DenyAll"];
const PUBLIC_ACCESS: [&str; 2] = ["Enabled", "Disabled"];
const SMALLEST_PERFORMANCE_PLUS_GIB: i32 = 513;

#[derive(Clone, Debug)]
pub(crate) struct Blueprint {
    pub path: DiskPath,
    /// The class's own choice.
    pub location: Option<String>,
    pub sku: Sku<'static>,
    pub gib: i32,
    pub performance: Performance,
    pub performance_plus: bool,
    pub bursting: bool,
    pub max_shares: i32,
    pub encryption: Option<Encryption>,
    pub network: Network,
    pub tags: Properties,
    pub attributes: Properties,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Encryption {
    pub set: String,
    pub kind: &'static str,
}

/// Who may export the disk's contents.
#[derive(Clone, Debug)]
pub(crate) struct Network {
    pub policy: &'static str,
    pub public_access: &'static str,
    pub disk_access: Option<String>,
}

impl Blueprint {
    pub(crate) fn new(spec: &DiskSpec, config: &Config) -> Result<Self, Error> {
        let class = &parameters::overlaid(&spec.parameters, &spec.mutable_parameters);
        parameters::check_keys(class, &DISK_KEYS)?;
        spec.access.iter().try_for_each(|access| check_access(*access, spec.mode, class))?;
        check_profile(class)?;
        let mut warnings = without_effect(class)?;

        let sku = Sku::of(class)?;
        let performance_plus = read(class, "enablePerformancePlus", "true or false", boolean)? == Some(true);
        let mut gib = sku.gib(spec.size)?;
        if performance_plus && gib < SMALLEST_PERFORMANCE_PLUS_GIB {
            gib = SMALLEST_PERFORMANCE_PLUS_GIB;
            warnings.push(format!("enablePerformancePlus raises the size to {gib}Gi"));
        }
        let max_shares = count(class, "maxShares")?.unwrap_or(1);
        match caching(class)? {
            Some(mode) if mode != "None" && sku.0 == PREMIUM_V2 => {
                return Err(Error::invalid(format!(
                    "cachingMode is {mode}, but must be None for {PREMIUM_V2}"
                )));
            }
            Some(mode) if mode != "None" && !sku.can_cache(gib, max_shares) => warnings.push(format!(
                "cachingMode {mode} is not used: Azure does not cache Ultra disks, shared disks, or disks of \
                 4Ti or more"
            )),
            _ => {}
        }
        Ok(Self {
            path: path(spec, class, config)?,
            location: read(class, "location", "a region's name", ids::region)?,
            sku,
            gib,
            performance: sku.performance(class, gib)?,
            performance_plus,
            bursting: switch(class, "enableBursting", &mut warnings),
            max_shares,
            encryption: encryption(class)?,
            network: network(class)?,
            tags: tags::for_disk(spec, switch(class, "writeAcceleratorEnabled", &mut warnings))?,
            attributes: attributes(spec, class, sku, gib),
            warnings,
        })
    }
}

pub(crate) fn caching(properties: &Properties) -> Result<Option<&'static str>, Error> {
    choice(properties, "cachingMode", &["None", "ReadOnly", "ReadWrite"])
}

pub(crate) fn check_access(access: Access, mode: VolumeMode, properties: &Properties) -> Result<(), Error> {
    if access.is_shared() && (mode != VolumeMode::Block || count(properties, "maxShares")? < Some(2)) {
        return Err(Error::invalid(format!("{access} needs volumeMode Block and maxShares of 2 or more")));
    }
    Ok(())
}

/// The subscription and the resource group that a class names.
pub(crate) fn named_group(class: &Properties) -> Result<(Option<&str>, Option<&str>), Error> {
    let subscription =
        read(class, "subscriptionID", "a subscription's ID", |id| ids::is_subscription(id).then_some(id))?;
    let group =
        read(class, "resourceGroup", "a resource group's name", |name| ids::is_group(name).then_some(name))?;
    Ok((subscription, group))
}

/// `source` says where the name came from.
fn check_name(source: &str, name: &str) -> Result<(), Error> {
    if !ids::is_name(name) || !name.starts_with(char::is_alphanumeric) || name.ends_with('-') {
        return Err(Error::invalid(format!(
            "{source} {name:?}, but a name has only letters, digits, '_', '.' and '-', starts with a letter \
             or digit, and does not end with '.' or '-'"
        )));
    }
    Ok(())
}

fn path(spec: &DiskSpec, class: &Properties, config: &Config) -> Result<DiskPath, Error> {
    let (subscription, group) = named_group(class)?;
    if group.is_none() && subscription.is_some_and(|id| !id.eq_ignore_ascii_case(&config.group.subscription))
    {
        return Err(Error::invalid("subscriptionID names another subscription, so resourceGroup is needed"));
    }
    let template = attribute(class, "diskName").unwrap_or(spec.name.as_str());
    let name: String =
        tags::expand(template, spec.name.as_str(), &spec.claim).chars().take(LONGEST_NAME).collect();
    check_name("diskName gives", &name)?;
    let subscription = subscription.unwrap_or(&config.group.subscription).into();
    Ok(DiskPath { group: Group { subscription, name: group.unwrap_or(&config.group.name).into() }, name })
}

fn encryption(class: &Properties) -> Result<Option<Encryption>, Error> {
    const KINDS: [&str; 3] = [
        "EncryptionAtRestWithCustomerKey",
        "EncryptionAtRestWithPlatformAndCustomerKeys",
        "EncryptionAtRestWithPlatformKey",
    ];
    match (resource_id(class, "diskEncryptionSetID")?, choice(class, "diskEncryptionType", &KINDS)?) {
        (None, Some(_)) => Err(Error::invalid("diskEncryptionType needs diskEncryptionSetID")),
        (set, kind) => Ok(set.map(|set| Encryption { set, kind: kind.unwrap_or(KINDS[0]) })),
    }
}

fn network(class: &Properties) -> Result<Network, Error> {
    let policy = choice(class, "networkAccessPolicy", &ACCESS_POLICIES)?;
    let public_access = choice(class, "publicNetworkAccess", &PUBLIC_ACCESS)?.unwrap_or("Disabled");
    let disk_access = resource_id(class, "diskAccessID")?;
    if disk_access.is_some() != (policy == Some("AllowPrivate")) {
        return Err(Error::invalid("diskAccessID and networkAccessPolicy AllowPrivate each need the other"));
    }
    Ok(Network { policy: policy.unwrap_or("DenyAll"), public_access, disk_access })
}

fn resource_id(class: &Properties, key: &str) -> Result<Option<String>, Error> {
    let accept = |id: &str| id.to_lowercase().starts_with("/subscriptions/").then(|| id.to_owned());
    read(class, key, "a resource ID that starts with /subscriptions/", accept)
}

/// The node plugin applies the profile.
fn check_profile(class: &Properties) -> Result<(), Error> {
    let known = |name: &str| ["none", "basic", "advanced"].into_iter().find(|p| p.eq_ignore_ascii_case(name));
    let profile = read(class, "perfProfile", "one of none, basic, advanced", known)?;
    if profile == Some("advanced") && !class.keys().any(|key| key.to_lowercase().starts_with(DEVICE_SETTING))
    {
        return Err(Error::invalid(format!("perfProfile advanced needs a {DEVICE_SETTING}* parameter")));
    }
    Ok(())
}

/// Warnings for parameters that tune the vendor's controller, and for kinds of disk that it never made.
fn without_effect(class: &Properties) -> Result<Vec<String>, Error> {
    read(class, "attachDiskInitialDelay", "a number of milliseconds", |delay| delay.parse::<i64>().ok())?;
    let unused =
        ["attachDiskInitialDelay", "userAgent"].into_iter().filter(|key| attribute(class, key).is_some());
    let unmanaged = attribute(class, "kind").filter(|kind| !kind.eq_ignore_ascii_case("managed"));
    let unmanaged = unmanaged.map(|kind| format!("kind is {kind:?}, but the disk is a managed one"));
    Ok(unused.map(|key| format!("{key} has no effect")).chain(unmanaged).collect())
}

fn attributes(spec: &DiskSpec, class: &Properties, sku: Sku<'_>, gib: i32) -> Properties {
    let mut attributes = class.clone();
    attributes.extend([
        ("csi.storage.k8s.io/pv/name".into(), spec.name.to_string()),
        ("csi.storage.k8s.io/pvc/name".into(), spec.claim.name.clone()),
        ("csi.storage.k8s.io/pvc/namespace".into(), spec.claim.namespace.clone()),
        ("requestedsizegib".into(), gib.to_string()),
    ]);
    if attribute(&attributes, "kind").is_some() {
        attributes.insert("kind".into(), "Managed".into());
    }
    if sku.0 == PREMIUM_V2 && attribute(&attributes, "cachingMode").is_none() {
        attributes.insert("cachingmode".into(), "None".into());
    }
    let source_size = spec.origin.as_ref().map(|origin| match origin {
        Origin::Snapshot { size, .. } => size.unwrap_or_default(),
        Origin::Disk { size, .. } => *size,
    });
    // The vendor's node plugin then grows the filesystem. That does no harm where the source's size is unknown.
    if source_size.is_some_and(|size| size < Size::from_gib(gib.unsigned_abs())) {
        attributes.insert("resizeRequired".into(), "true".into());
    }
    attributes
}

/// As Go reads one.
fn boolean(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "t" | "1" => Some(true),
        "false" | "f" | "0" => Some(false),
        _ => None,
    }
}
