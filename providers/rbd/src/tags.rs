//! Labels as image metadata.
//!
//! Ceph, ceph-csi and others act on keys there, and each release adds some. So every tag goes under a prefix of ours.

use hawser_provider::{Error, TagRules};

use crate::Rbd;

pub(crate) const PREFIX: &str = "hawser.dev/label/";

/// librbd's own keys, and the settings that it takes from an image.
const CEPH_PREFIXES: [&str; 2] = [".", "conf_"];
const MARKING_DOMAINS: [&str; 3] = ["ceph.com", "csi.storage.k8s.io", "hawser.dev"];

impl TagRules for Rbd {
    /// A label that is named like a setting or a mark would not act as one, which whoever lists it has to be told.
    fn tag_key(&self, label: &str) -> Result<String, Error> {
        let folded = label.to_ascii_lowercase();
        let domain = folded.split_once('/').map(|(domain, _)| format!(".{domain}")).unwrap_or_default();
        if CEPH_PREFIXES.iter().any(|prefix| folded.starts_with(prefix))
            || MARKING_DOMAINS.iter().any(|own| domain.ends_with(&format!(".{own}")))
        {
            return Err(Error::invalid("Ceph, ceph-csi or Hawser keeps that key for itself"));
        }
        Ok(format!("{PREFIX}{label}"))
    }

    fn check_tag_value(&self, value: &str) -> Result<(), Error> {
        if value.is_empty() { Err(Error::invalid("`rbd` takes no empty value")) } else { Ok(()) }
    }
}
