//! The keys of the metadata on shares and snapshots. Azure allows only letters, digits and `_` in them.

use hawser_provider::{Error, Properties};

/// The vendor's: the driver's name.
pub(crate) const CREATED_BY: &str = "createdBy";
/// The vendor's: a snapshot's name.
pub(crate) const INITIATOR: &str = "initiator";
pub(crate) const CLUSTER: &str = "hawser_cluster_id";
/// The volume that a share was made for.
pub(crate) const VOLUME: &str = "hawser_volume";
/// That volume's claim, as `<namespace>/<name>`.
pub(crate) const CLAIM: &str = "hawser_claim";
/// A second volume has been given the share, so that deleting either would lose the other's data.
pub(crate) const SHARED: &str = "hawser_shared";

/// The beginnings of Hawser's keys and of Azure Backup's.
const RESERVED_PREFIXES: [&str; 2] = ["hawser_", "azurebackup"];
/// Of names and values together.
const MOST_BYTES: usize = 8 << 10;

pub(crate) fn check_size(metadata: &Properties) -> Result<(), Error> {
    if metadata.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > MOST_BYTES {
        return Err(Error::invalid("metadata is longer than Azure's limit of 8 KiB"));
    }
    Ok(())
}

/// A key ignores case, and cannot begin with a digit.
pub(crate) fn key_for_label(label: &str) -> Result<String, Error> {
    let mut key = label.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if key.starts_with(|c: char| c.is_ascii_digit()) {
        key.insert(0, '_');
    }
    if key.is_empty() {
        return Err(Error::invalid("a key cannot be empty"));
    }
    if [CREATED_BY, INITIATOR].iter().any(|mark| mark.eq_ignore_ascii_case(&key))
        || RESERVED_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
    {
        return Err(Error::invalid(format!("the metadata key {key} is reserved")));
    }
    Ok(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_becomes_an_identifier_that_is_no_mark() {
        assert_eq!(key_for_label("example.com/Cost-centre").unwrap(), "example_com_cost_centre");
        assert_eq!(key_for_label("3d").unwrap(), "_3d");
        for label in [CREATED_BY, INITIATOR, "hawser/shared", "Hawser.Volume", "AzureBackupProtected", ""] {
            assert!(key_for_label(label).is_err(), "{label}");
        }
    }
}
