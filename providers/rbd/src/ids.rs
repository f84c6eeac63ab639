//! Volume handles, and the names that may go into a command.

use std::fmt;

use hawser_provider::{DiskId, Error, Properties};
use sha2::{Digest, Sha256};

const LONGEST_NAME: usize = 200;
const IN_TREE_IMAGE: &str = "kubernetes-dynamic-pvc-";

/// Refuses what `rbd` or the kernel would take for an option or for more than one name.
pub(crate) fn check_name<'a>(what: &str, name: &'a str) -> Result<&'a str, Error> {
    let is_plain = |it: char| !it.is_whitespace() && !it.is_control() && !"/@".contains(it);
    let is_name = !["", ".", ".."].contains(&name) && !name.starts_with('-') && name.chars().all(is_plain);
    if is_name && name.len() <= LONGEST_NAME {
        return Ok(name);
    }
    Err(Error::invalid(format!(
        "{what} {:?} is not a name: up to {LONGEST_NAME} bytes, with no space, / or @, and no - at the start",
        excerpt(name)
    )))
}

pub(crate) fn excerpt(text: &str) -> String {
    text.chars().take(LONGEST_NAME).collect()
}

/// In lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Uuid(String);

impl Uuid {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let is_uuid = text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && text.chars().all(|it| it == '-' || it.is_ascii_hexdigit());
        is_uuid.then(|| Self(text.to_ascii_lowercase()))
    }

    /// ceph-csi's are random. Ours follow from the name, so that even the first write of a create can be found.
    pub(crate) fn of(name: &str) -> Self {
        let hex = hex::encode(Sha256::digest(name));
        Self(format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..32]))
    }

    /// The one at the end of a name, spelt as both controllers spell it.
    pub(crate) fn ending(name: &str) -> Option<Self> {
        Self::parse(name.get(name.len().checked_sub(36)?..)?).filter(|uuid| uuid.ends(name))
    }

    pub(crate) fn ends(&self, image: &str) -> bool {
        image.ends_with(&self.0)
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// ceph-csi's handle for a volume or a snapshot, which leads to a record in the journal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Handle {
    pub(crate) cluster: String,
    pub(crate) pool: u64,
    pub(crate) uuid: Uuid,
}

impl Handle {
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let parse = || {
            let (length, rest) = text.strip_prefix("0001-")?.split_once('-')?;
            let (cluster, rest) = rest.split_at_checked(from_hex(length, 4)?.try_into().ok()?)?;
            let (pool, uuid) = rest.strip_prefix('-')?.split_once('-')?;
            Some(Self { cluster: cluster.into(), pool: from_hex(pool, 16)?, uuid: Uuid::parse(uuid)? })
        };
        parse().ok_or_else(|| {
            let form = "0001-<length>-<cluster ID>-<pool ID>-<UUID>";
            Error::invalid(format!("handle {:?} does not have the form {form}", excerpt(text)))
        })
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "0001-{:04x}-{}-{:016x}-{}", self.cluster.len(), self.cluster, self.pool, self.uuid)
    }
}

pub(crate) fn from_hex(text: &str, digits: usize) -> Option<u64> {
    u64::from_str_radix(text, 16).ok().filter(|_| text.len() == digits && !text.starts_with('+'))
}

/// The image behind a volume.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Journaled(Handle),
    /// The in-tree plugin made it.
    Migrated(Named),
    /// Someone made it by hand.
    Static(Named),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Named {
    pub(crate) cluster: String,
    pub(crate) pool: String,
    pub(crate) image: String,
}

impl Target {
    pub(crate) fn of_volume(handle: &str, attributes: &Properties) -> Result<Self, Error> {
        if is_set(attributes, "staticVolume") {
            let get = |key: &str| {
                let missing = || Error::invalid(format!("a static volume needs the attribute {key}"));
                attributes.get(key).map(String::as_str).ok_or_else(missing)
            };
            let image = if is_set(attributes, "migration") { get("imageName")? } else { handle };
            Named::new(get("clusterID")?, get("pool")?, image).map(Self::Static)
        } else if handle.starts_with("mig_") {
            Named::migrated(handle).map(Self::Migrated)
        } else {
            let advice = "A volume that names an image needs the attributes staticVolume, clusterID and pool";
            Handle::parse(handle).map(Self::Journaled).map_err(|error| error.advise(advice))
        }
    }

    pub(crate) fn of_disk(id: &DiskId) -> Result<Self, Error> {
        let named = |path: &str| match Vec::from_iter(path.rsplitn(3, '/'))[..] {
            [image, pool, cluster] => Named::new(cluster, pool, image),
            _ => Err(Error::invalid(format!("{id} does not name an image"))),
        };
        match id.as_str().split_once('/') {
            Some(("migrated", path)) => named(path).map(Self::Migrated),
            Some(("static", path)) => named(path).map(Self::Static),
            _ => Handle::parse(id.as_str()).map(Self::Journaled),
        }
    }

    pub(crate) fn disk_id(&self) -> DiskId {
        let (kind, Named { cluster, pool, image }) = match self {
            Self::Journaled(handle) => return DiskId::new(handle.to_string()),
            Self::Migrated(named) => ("migrated", named),
            Self::Static(named) => ("static", named),
        };
        DiskId::new(format!("{kind}/{cluster}/{pool}/{image}"))
    }

    pub(crate) fn cluster(&self) -> &str {
        match self {
            Self::Journaled(handle) => &handle.cluster,
            Self::Migrated(named) | Self::Static(named) => &named.cluster,
        }
    }

    /// Whether its image may have this name, as far as the handle tells.
    pub(crate) fn fits(&self, image: &str) -> bool {
        match self {
            Self::Journaled(handle) => handle.uuid.ends(image),
            Self::Migrated(named) | Self::Static(named) => named.image == image,
        }
    }
}

impl Named {
    fn new(cluster: &str, pool: &str, image: &str) -> Result<Self, Error> {
        let (pool, image) = (check_name("pool", pool)?.into(), check_name("image", image)?.into());
        Ok(Self { cluster: cluster.into(), pool, image })
    }

    /// The hash of the monitors serves as the cluster's ID.
    fn migrated(handle: &str) -> Result<Self, Error> {
        let parse = || {
            let (cluster, rest) = handle.strip_prefix("mig_mons-")?.split_once("_image-")?;
            let (image, pool) = rest.rsplit_once('_').filter(|(image, _)| !image.is_empty())?;
            Some((cluster, String::from_utf8(hex::decode(pool).ok()?).ok()?, image))
        };
        let (cluster, pool, image) = parse().ok_or_else(|| {
            let form = "mig_mons-<hash>_image-<ID>_<pool in hex>";
            Error::invalid(format!("handle {:?} does not have the form {form}", excerpt(handle)))
        })?;
        Self::new(cluster, &pool, &format!("{IN_TREE_IMAGE}{image}"))
    }
}

/// In any of the ways in which Go spells true.
pub(crate) fn is_set(properties: &Properties, key: &str) -> bool {
    properties.get(key).is_some_and(|value| ["1", "t", "true"].contains(&&*value.to_ascii_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HANDLE: &str = "0001-0009-rook-ceph-000000000000001a-0b1c2d3e-0000-4000-8000-00000000000f";
    const MIGRATED: &str = "mig_mons-b7f67366_image-e0b45b52-7e09_706f6f6c5f61";

    #[test]
    fn each_kind_of_volume_has_an_id_that_reads_back() {
        let by_hand = [("staticVolume", "True"), ("clusterID", "a/b"), ("pool", "p")];
        let by_hand = Properties::from(by_hand.map(|(key, value)| (key.into(), value.into())));
        for (handle, attributes, id) in [
            (&*HANDLE.replace("1a-0b", "1A-0B"), &Properties::new(), HANDLE),
            (MIGRATED, &Properties::new(), "migrated/b7f67366/pool_a/kubernetes-dynamic-pvc-e0b45b52-7e09"),
            ("data", &by_hand, "static/a/b/p/data"),
        ] {
            let target = Target::of_volume(handle, attributes).unwrap();
            assert_eq!(target.disk_id().as_str(), id);
            assert_eq!(Target::of_disk(&target.disk_id()), Ok(target));
        }
        for image in ["--help", "a/b", "a@b", "a b", "..", ""] {
            assert!(Target::of_volume(image, &by_hand).unwrap_err().cause.contains("is not a name"));
        }
    }

    #[test]
    fn a_damaged_handle_is_refused_or_reads_back() {
        for (handle, part) in
            [HANDLE, MIGRATED].into_iter().flat_map(|it| ["", "é", "-", "/", "+"].map(|part| (it, part)))
        {
            for at in 0..handle.len() {
                let damaged = [&handle[..at], part, &handle[at + 1..]].concat();
                if let Ok(target) = Target::of_volume(&damaged, &Properties::new()) {
                    assert_eq!(Target::of_disk(&target.disk_id()), Ok(target));
                }
            }
        }
    }

    /// An upgrade that changed it would lose sight of half-made images.
    #[test]
    fn a_derived_uuid_is_stable() {
        assert_eq!(Some(Uuid::of("abc")), Uuid::parse("ba7816bf-8f01-4fea-8141-40de5dae2223"));
    }
}
