//! Where a share goes, as it is stored on the claim.

use hawser_provider::Segment;

use crate::handle::{AccountPath, SharePath};

const SHARE: &str = "share";
const SERIES: &str = "series";
const SERIES_LENGTH: u32 = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Site {
    pub share: SharePath,
    /// The account's name is only a stem, which the numbered accounts that Hawser makes begin with.
    pub is_series: bool,
}

impl Site {
    pub(crate) fn to_segment(&self) -> Segment {
        [(if self.is_series { SERIES } else { SHARE }.into(), self.share.to_string())].into()
    }

    pub(crate) fn of_hint(hint: &[Segment]) -> Option<Self> {
        let (key, path) = hint.first()?.first_key_value()?;
        Some(Self { share: SharePath::parse(path).ok()?, is_series: key == SERIES })
    }

    /// The accounts of the series, in the order in which they fill.
    pub(crate) fn series(&self) -> impl Iterator<Item = AccountPath> {
        let stem = &self.share.account;
        (0..SERIES_LENGTH)
            .map(|number| AccountPath { name: format!("{}{number:02}", stem.name), ..stem.clone() })
    }
}
