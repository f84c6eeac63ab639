//! From a VolumeSnapshotClass to the snapshot to ask for.

use hawser_provider::{Error, Properties, SnapshotSpec};

use super::{
    ACCESS_POLICIES, PUBLIC_ACCESS, attribute, check_name, named_group,
    parameters::{check_keys, choice},
    read, tags,
};
use crate::ids::{self, DiskPath, Group, LONGEST_NAME, SnapshotPath};

/// Begins the name of [`SnapshotPaths::local`].
pub(crate) const LOCAL_PREFIX: &str = "local_";

const KEYS: [&str; 11] = [
    "dataAccessAuthMode",
    "incremental",
    "instantAccessDurationMinutes",
    "location",
    "networkAccessPolicy",
    "publicNetworkAccess",
    "resourceGroup",
    "subscriptionID",
    "tags",
    "tagValueDelimiter",
    "userAgent",
];

#[derive(Clone, Debug)]
pub(crate) struct SnapshotPlan {
    pub paths: SnapshotPaths,
    /// The class's own choice.
    pub location: Option<String>,
    pub incremental: bool,
    pub instant_minutes: Option<u32>,
    pub auth_mode: Option<&'static str>,
    pub access_policy: Option<&'static str>,
    pub public_access: Option<&'static str>,
    pub tags: Properties,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct SnapshotPaths {
    pub wanted: SnapshotPath,
    /// Where the class names a region: the snapshot beside the disk that is copied there.
    pub local: Option<SnapshotPath>,
}

impl SnapshotPaths {
    /// It passes over values that would be refused, since nothing was made with them.
    pub(crate) fn of(spec: &SnapshotSpec) -> Result<Self, Error> {
        let (class, home) = (&spec.parameters, DiskPath::parse(spec.disk.as_str())?.group);
        let chosen = |key, valid: fn(&str) -> bool| attribute(class, key).filter(|value| valid(value));
        let group = Group {
            subscription: chosen("subscriptionID", ids::is_subscription).unwrap_or(&home.subscription).into(),
            name: chosen("resourceGroup", ids::is_group).unwrap_or(&home.name).into(),
        };
        let path = |prefix: &str| {
            let name: String = prefix.chars().chain(spec.name.as_str().chars()).take(LONGEST_NAME).collect();
            check_name("the snapshot's name is", &name).map(|()| SnapshotPath { group: group.clone(), name })
        };
        Ok(Self {
            wanted: path("")?,
            local: attribute(class, "location").map(|_| path(LOCAL_PREFIX)).transpose()?,
        })
    }
}

impl SnapshotPlan {
    pub(crate) fn new(spec: &SnapshotSpec) -> Result<Self, Error> {
        let class = &spec.parameters;
        check_keys(class, &KEYS)?;
        named_group(class)?;
        let mut warnings =
            Vec::from_iter(attribute(class, "userAgent").map(|_| "userAgent has no effect".into()));
        let incremental = attribute(class, "incremental").unwrap_or("true");
        if incremental != "false" && !incremental.eq_ignore_ascii_case("true") {
            warnings.push(format!("incremental is {incremental:?}, which is taken as true"));
        }
        let incremental = incremental != "false";
        let minutes = |text: &str| text.parse().ok().filter(|minutes| (60..=300).contains(minutes));
        let instant_minutes = read(class, "instantAccessDurationMinutes", "from 60 to 300", minutes)?;
        if instant_minutes.is_some() && !incremental {
            return Err(Error::invalid("instantAccessDurationMinutes needs an incremental snapshot"));
        }
        Ok(Self {
            paths: SnapshotPaths::of(spec)?,
            location: read(class, "location", "a region's name", ids::region)?,
            incremental,
            instant_minutes,
            auth_mode: choice(class, "dataAccessAuthMode", &["None", "AzureActiveDirectory"])?,
            access_policy: choice(class, "networkAccessPolicy", &ACCESS_POLICIES)?,
            public_access: choice(class, "publicNetworkAccess", &PUBLIC_ACCESS)?,
            tags: tags::for_snapshot(spec)?,
            warnings,
        })
    }

    /// The snapshot to take of a disk in `region`.
    pub(crate) fn first_in(&self, region: &str) -> Result<&SnapshotPath, Error> {
        match self.location.as_deref().zip(self.paths.local.as_ref()) {
            Some((location, _)) if location != region && !self.incremental => Err(Error::invalid(format!(
                "location is {location}, but only an incremental snapshot can be copied there from {region}"
            ))),
            Some((location, local)) if location != region => Ok(local),
            _ => Ok(&self.paths.wanted),
        }
    }
}
