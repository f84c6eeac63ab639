//! Volume handles, snapshot handles and the UUIDs of VMs.

use std::fmt;

use hawser_provider::{DiskId, Error, MachineId, SnapshotId};

/// The label in CNS that has Hawser's ID for the cluster.
pub(crate) const HAWSER_CLUSTER: &str = "hawser.dev/cluster-id";
const LONGEST_PATH: usize = 1024;

/// What a volume handle names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Handle {
    /// A first-class disk, whose ID is also its volume's in CNS.
    Id(String),
    Path(DiskPath),
}

impl Handle {
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        if text.starts_with("file:") {
            return Err(file_volumes());
        }
        uuid(text).map(Self::Id).or_else(|| DiskPath::parse(text).map(Self::Path)).ok_or_else(|| {
            Error::invalid(format!(
                "volume handle {:?} is neither a UUID nor a path such as [datastore] folder/disk.vmdk",
                excerpt(text)
            ))
        })
    }

    pub(crate) fn disk_id(&self) -> DiskId {
        match self {
            Self::Id(id) => DiskId::new(id.as_str()),
            Self::Path(path) => DiskId::new(path.to_string()),
        }
    }
}

pub(crate) fn file_volumes() -> Error {
    Error::invalid("vSAN file volumes (ReadWriteMany and ReadOnlyMany) are not supported")
        .advise("Use ReadWriteOnce, or keep the vendor's controller")
}

/// `[datastore] folder/disk.vmdk`, in one spelling.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DiskPath {
    pub(crate) datastore: String,
    pub(crate) file: String,
}

impl DiskPath {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (place, file) = text.trim().strip_prefix('[')?.split_once(']')?;
        let (datastore, file) = (datastore_name(place), file.trim().trim_start_matches('/'));
        let stem = file.strip_suffix(".vmdk").unwrap_or(file);
        let is_sound = text.len() <= LONGEST_PATH
            && !text.contains(char::is_control)
            && !datastore.is_empty()
            && stem.split('/').all(|part| !matches!(part, "" | "." | ".."));
        is_sound.then(|| Self { datastore: datastore.into(), file: format!("{stem}.vmdk") })
    }
}

impl fmt::Display for DiskPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {}", self.datastore, self.file)
    }
}

/// Without the datastore cluster or the folders that it is in. Its name is unique in its datacenter.
pub(crate) fn datastore_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path).trim()
}

/// In lower case, with its dashes.
pub(crate) fn uuid(text: &str) -> Option<String> {
    let is_uuid = text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
    is_uuid.then(|| text.to_ascii_lowercase())
}

/// A disk's UUID as its guest sees it: 32 digits in lower case.
pub(crate) fn wwn(text: &str) -> Option<String> {
    let digits = text.replace(['-', ' '], "").to_ascii_lowercase();
    (digits.len() == 32 && digits.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(digits)
}

pub(crate) fn machine_in(provider_id: &str) -> Option<MachineId> {
    uuid(provider_id.strip_prefix("vsphere://")?).map(MachineId::new)
}

/// `<volume>+<snapshot>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SnapshotHandle {
    pub(crate) volume: String,
    pub(crate) snapshot: String,
}

impl SnapshotHandle {
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let parts = text.split_once('+').and_then(|(volume, snapshot)| uuid(volume).zip(uuid(snapshot)));
        let (volume, snapshot) = parts.ok_or_else(|| {
            Error::invalid(format!("snapshot handle {:?} is not two UUIDs with a + between", excerpt(text)))
        })?;
        Ok(Self { volume, snapshot })
    }

    pub(crate) fn id(&self) -> SnapshotId {
        SnapshotId::new(format!("{}+{}", self.volume, self.snapshot))
    }
}

/// As much of outside text as a message should quote.
pub(crate) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(400)]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(handle: &str) -> Result<String, String> {
        Handle::parse(handle).map(|handle| handle.disk_id().to_string()).map_err(|error| error.cause)
    }

    #[test]
    fn c43_every_spelling_of_a_path_is_one_disk() {
        for handle in ["[ds] a b/x.vmdk", "[ds] a b/x", "[pod/ds] a b/x.vmdk", "[folder/pod/ds]/a b/x"] {
            assert_eq!(id(handle).unwrap(), "[ds] a b/x.vmdk");
        }
    }

    #[test]
    fn what_names_no_disk_is_refused() {
        for handle in
            ["", "x.vmdk", "[] x", "[pod/] x", "[ds] ", "[ds] .vmdk", "[ds] a/../x", "[ds] a\0", "1-2"]
        {
            assert!(id(handle).unwrap_err().contains("neither a UUID nor a path"), "{handle}");
        }
        assert!(id("file:0b1c2d3e-0000-4000-8000-000000000001").unwrap_err().contains("vSAN file volumes"));
        assert_eq!(
            id("0B1C2D3E-0000-4000-8000-00000000000A").unwrap(),
            "0b1c2d3e-0000-4000-8000-00000000000a"
        );
    }
}
