//! The parameters of StorageClasses and VolumeSnapshotClasses.

use std::collections::BTreeSet;

use hawser_provider::{Access, DiskSpec, Error, Properties, Segment, Size, VolumeMode};

use crate::{
    ceph::{Kind, Shape},
    ids::{check_name, excerpt, is_set},
    topology::{self, CONSTRAINED_POOLS, ConstrainedPool},
};

const KNOWN: &[&str] = &[
    "cephLogDir",
    "cephLogStrategy",
    "clusterID",
    "dataPool",
    "encrypted",
    "encryptionKMSID",
    "encryptionType",
    "imageFeatures",
    "imageFormat",
    "mapOptions",
    "mkfsOptions",
    "mounter",
    "objectSize",
    "pool",
    "stripeCount",
    "stripeUnit",
    CONSTRAINED_POOLS,
    "tryOtherMounters",
    "unmapOptions",
    "volumeNamePrefix",
];

/// Each with the one that it needs.
const FEATURES: [(&str, Option<&str>); 5] = [
    ("layering", None),
    ("exclusive-lock", None),
    ("object-map", Some("exclusive-lock")),
    ("fast-diff", Some("object-map")),
    ("deep-flatten", None),
];

const LARGEST: Size = Size::from_bytes(1 << 60);
/// Leaves room in a name for the UUID and `-temp`.
const LONGEST_PREFIX: usize = 100;

pub(crate) struct Class<'a> {
    pub(crate) cluster: &'a str,
    pub(crate) prefix: &'a str,
    pub(crate) shape: Shape<'a>,
    pool: Option<&'a str>,
    constrained: Option<Vec<ConstrainedPool>>,
}

/// Where an image goes.
pub(crate) struct Site {
    pub(crate) pool: String,
    pub(crate) data_pool: Option<String>,
    /// Empty for anywhere.
    pub(crate) place: Segment,
}

impl<'a> Class<'a> {
    pub(crate) fn of(spec: &'a DiskSpec) -> Result<Self, Error> {
        let parameters = &spec.parameters;
        check_use(spec)?;
        refuse_unsupported(parameters)?;
        kernel_options(parameters, "mapOptions")?;
        kernel_options(parameters, "unmapOptions")?;
        let get = |key: &str| parameters.get(key).map(String::as_str);
        let name = |key: &str| get(key).map(|value| check_name(key, value)).transpose();
        if get("imageFormat").is_some_and(|format| format != "2") {
            return Err(Error::invalid("imageFormat can only be 2"));
        }
        let class = Self {
            cluster: get("clusterID").ok_or_else(|| Error::invalid("the parameter clusterID is missing"))?,
            prefix: prefix(parameters, Kind::Volume)?,
            shape: Shape {
                features: get("imageFeatures").map(features).transpose()?.unwrap_or_default(),
                data_pool: name("dataPool")?,
                object_size: number(parameters, "objectSize")?,
                stripes: stripes(parameters)?,
            },
            pool: name("pool")?,
            constrained: get(CONSTRAINED_POOLS).map(topology::parse).transpose()?,
        };
        let fits = |size: u64| size.is_power_of_two() && (4 << 10..=32 << 20).contains(&size);
        if !class.shape.object_size.is_none_or(fits) {
            return Err(Error::invalid("objectSize must be a power of two from 4096 to 33554432"));
        }
        Ok(class)
    }

    pub(crate) fn site(&self, places: &[Segment]) -> Result<Site, Error> {
        let Some(pools) = &self.constrained else {
            let pool = self.pool.ok_or_else(|| Error::invalid("the parameter pool is missing"))?.into();
            return Ok(Site { pool, data_pool: self.shape.data_pool.map(Into::into), place: Segment::new() });
        };
        let (pool, place) = topology::choose(pools, places)?;
        let data_pool = Some(pool.data_pool.clone()).filter(|name| !name.is_empty());
        Ok(Site { pool: pool.pool_name.clone(), data_pool, place: place.clone() })
    }

    /// That of an image which is in this pool already.
    pub(crate) fn site_in(&self, pool: String, driver: &str) -> Site {
        let own = self.constrained.iter().flatten().find(|it| it.pool_name == pool);
        let data_pool = own.map(|it| it.data_pool.clone()).filter(|name| !name.is_empty());
        Site { pool, data_pool, place: own.map(|it| it.place(driver)).unwrap_or_default() }
    }
}

fn check_use(spec: &DiskSpec) -> Result<(), Error> {
    if let Some(key) = spec.mutable_parameters.keys().next() {
        return Err(Error::invalid(format!(
            "{key} is refused: an RBD volume takes no VolumeAttributesClass"
        )));
    }
    if spec.access.contains(&Access::ReadWriteMany) && spec.mode != VolumeMode::Block {
        return Err(Error::invalid("ReadWriteMany needs volumeMode Block"));
    }
    if spec.access == [Access::ReadOnlyMany] && spec.origin.is_none() {
        return Err(Error::invalid("ReadOnlyMany needs a snapshot or a claim as the data source"));
    }
    rounded(spec.size).map(drop)
}

/// In a class's parameters or a volume's attributes.
pub(crate) fn refuse_unsupported(properties: &Properties) -> Result<(), Error> {
    refuse_encrypted(properties)?;
    match properties.get("mounter").map(String::as_str) {
        None | Some("" | "rbd") => Ok(()),
        Some(other) => Err(Error::invalid(format!(
            "mounter {:?} is not supported: Hawser maps images only with the kernel's client, rbd",
            excerpt(other)
        ))),
    }
}

/// What is not plainly false may be a misspelt wish for encryption.
pub(crate) fn refuse_encrypted(properties: &Properties) -> Result<(), Error> {
    match properties.get("encrypted").map(|value| value.to_ascii_lowercase()).as_deref() {
        None | Some("" | "0" | "f" | "false") => Ok(()),
        Some(_) => Err(encrypted()),
    }
}

pub(crate) fn encrypted() -> Error {
    Error::invalid("encrypted RBD volumes are not supported").advise("Serve them with ceph-csi")
}

pub(crate) fn warnings(parameters: &Properties) -> Vec<String> {
    let mut warnings = unknown(parameters, KNOWN);
    if is_set(parameters, "tryOtherMounters") {
        warnings.push("Hawser's node plugin ignores tryOtherMounters, and never uses rbd-nbd".into());
    }
    if kernel_options(parameters, "unmapOptions").is_ok_and(|options| options.contains("force")) {
        warnings.push("Hawser's node plugin ignores force in unmapOptions".into());
    }
    if parameters.get("mkfsOptions").is_some_and(|options| !options.is_empty()) {
        warnings.push("Only ceph-csi's node plugin stages a volume with mkfsOptions".into());
    }
    warnings
}

/// ceph-csi tolerates them.
pub(crate) fn unknown(parameters: &Properties, known: &[&str]) -> Vec<String> {
    let unknown = parameters.keys().filter(|key| !known.contains(&key.as_str()));
    unknown.map(|key| format!("The parameter {:?} is unknown, and has no effect", excerpt(key))).collect()
}

pub(crate) fn prefix(parameters: &Properties, kind: Kind) -> Result<&str, Error> {
    let key = match kind {
        Kind::Volume => "volumeNamePrefix",
        Kind::Snapshot => "snapshotNamePrefix",
    };
    match parameters.get(key).filter(|prefix| !prefix.is_empty()) {
        Some(prefix) if prefix.len() > LONGEST_PREFIX => {
            Err(Error::invalid(format!("{key} is longer than {LONGEST_PREFIX} bytes")))
        }
        Some(prefix) => check_name(key, prefix),
        None => Ok(kind.default_prefix()),
    }
}

/// The kernel's part of `a,b` or of `krbd:a,b;nbd:c`.
pub(crate) fn kernel_options<'a>(properties: &'a Properties, key: &str) -> Result<&'a str, Error> {
    let mut chosen = "";
    for part in properties.get(key).into_iter().flat_map(|text| text.split(';')).filter(|it| !it.is_empty()) {
        let (mounter, options) = part.split_once(':').unwrap_or(("krbd", part));
        match &*mounter.trim().to_ascii_lowercase() {
            "krbd" => chosen = options.trim(),
            "nbd" => {}
            _ => return Err(Error::invalid(format!("{key} is for {:?}, not krbd or nbd", excerpt(mounter)))),
        }
    }
    if !chosen.chars().all(|it| it.is_ascii_graphic()) {
        return Err(Error::invalid(format!("{key} must be options with commas and no spaces between them")));
    }
    Ok(chosen)
}

/// To whole MiB below 1 GiB, and to whole GiB from there.
pub(crate) fn rounded(size: Size) -> Result<Size, Error> {
    if size > LARGEST {
        return Err(Error::invalid(format!("{size} is more than the limit of {LARGEST}")));
    }
    let unit = if size < Size::GIB { Size::MIB } else { Size::GIB };
    Ok(Size::from_bytes(size.in_units_of(unit).max(1) * unit.bytes()))
}

fn features(list: &str) -> Result<BTreeSet<&str>, Error> {
    let wanted = BTreeSet::from_iter(list.split(',').map(str::trim));
    for feature in &wanted {
        let cause = match FEATURES.iter().find(|(name, _)| name == feature) {
            Some((_, Some(needed))) if !wanted.contains(needed) => format!("needs {needed}"),
            Some(_) => continue,
            None if *feature == "journaling" => "needs rbd-nbd, which is not supported".into(),
            None => format!("is not one of {}", FEATURES.map(|(name, _)| name).join(", ")),
        };
        return Err(Error::invalid(format!("{:?} in imageFeatures {cause}", excerpt(feature))));
    }
    Ok(wanted)
}

fn stripes(parameters: &Properties) -> Result<Option<(u64, u64)>, Error> {
    match (number(parameters, "stripeUnit")?, number(parameters, "stripeCount")?) {
        (Some(_), None) | (None, Some(_)) => Err(Error::invalid("stripeUnit and stripeCount go together")),
        (unit, count) => Ok(unit.zip(count)),
    }
}

fn number(parameters: &Properties, key: &str) -> Result<Option<u64>, Error> {
    let parse = |text: &String| {
        let bad = || Error::invalid(format!("{key} must be a whole number above 0, not {:?}", excerpt(text)));
        text.parse().ok().filter(|number| *number > 0).ok_or_else(bad)
    };
    parameters.get(key).map(parse).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_mkfs_options_need_no_warning() {
        let count =
            |value: &str| warnings(&Properties::from_iter([("mkfsOptions".into(), value.into())])).len();
        assert_eq!((count(""), count("-m0")), (0, 1));
    }
}
