//! What disks and snapshots must both keep to.

use serde_json::{Map, Value};

use super::error::{Error, Result, ensure};
use super::model::Tags;

/// Properties that a client may send back as it read them.
const READ_ONLY: &str =
    "completionPercent diskSizeBytes diskState provisioningState shareInfo timeCreated uniqueId";

pub(super) fn check_name(name: &str) -> Result<()> {
    let legal = name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_.-".contains(letter))
        && name.starts_with(|letter: char| letter.is_ascii_alphanumeric())
        && !name.ends_with(['.', '-']);
    ensure!(legal && name.len() <= 80, Error::invalid(format!("The entity name '{name}' is invalid.")));
    Ok(())
}

pub(crate) fn check_tags(tags: &Tags) -> Result<()> {
    ensure!(tags.len() <= 50, Error::new(400, "TooManyTags", "A resource can have at most 50 tags."));
    for (name, value) in tags {
        ensure!(!name.contains(['<', '>', '%', '&', '\\', '?', '/']), {
            let message = format!("The tag name '{name}' has reserved characters '<,>,%,&,\\,?,/'.");
            Error::new(400, "InvalidTagNameCharacters", message)
        });
        ensure!((1..=512).contains(&name.chars().count()) && value.chars().count() <= 256, {
            let message =
                format!("The tag '{name}' needs a name of 1 to 512 characters and a value of up to 256.");
            Error::new(400, "InvalidTag", message)
        });
    }
    Ok(())
}

/// Stores the `given` properties that are `known` settings of an `object`, and refuses unknown ones.
pub(crate) fn keep_settings(
    settings: &mut Map<String, Value>,
    given: &Map<String, Value>,
    known: &str,
    object: &str,
) -> Result<()> {
    for (name, value) in given.iter().filter(|(_, value)| !value.is_null()) {
        let among = |names: &str| names.split(' ').any(|known| known == name);
        if among(known) {
            settings.insert(name.clone(), value.clone());
        } else if !among(READ_ONLY) {
            return Err(Error::unknown_member(name, object));
        }
    }
    Ok(())
}
