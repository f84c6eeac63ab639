//! The types of storage account, and the sizes of their shares.

use hawser_provider::{Error, Size};

pub(super) const NAMES: [&str; 14] = [
    "Standard_LRS",
    "Standard_ZRS",
    "Standard_GRS",
    "Standard_GZRS",
    "Standard_RAGRS",
    "Standard_RAGZRS",
    "Premium_LRS",
    "Premium_ZRS",
    "StandardV2_LRS",
    "StandardV2_ZRS",
    "StandardV2_GRS",
    "StandardV2_GZRS",
    "PremiumV2_LRS",
    "PremiumV2_ZRS",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sku<'a>(pub &'a str);

impl Sku<'_> {
    /// The type whose shares can be the largest.
    pub(crate) const ROOMIEST: Sku<'static> = Sku("StandardV2_LRS");

    pub(crate) fn is_premium(self) -> bool {
        self.0.starts_with("Premium")
    }

    pub(crate) fn is_v2(self) -> bool {
        self.0.contains("V2_")
    }

    pub(super) fn kind(self) -> &'static str {
        if self.is_premium() || self.is_v2() { "FileStorage" } else { "StorageV2" }
    }

    /// In GiB, for a new share.
    pub(crate) fn quota(self, size: Size) -> Result<u32, Error> {
        let least = match (self.is_v2(), self.is_premium()) {
            (true, _) => 32,
            (false, true) => 100,
            (false, false) => 1,
        };
        Ok(self.gib(size)?.max(least))
    }

    pub(crate) fn gib(self, size: Size) -> Result<u32, Error> {
        let most = if self.is_v2() { 262_144 } else { 102_400 };
        let gib = u32::try_from(size.in_units_of(Size::GIB)).ok().filter(|gib| *gib <= most);
        gib.ok_or_else(|| {
            Error::invalid(format!("{size} is more than a share can hold, {}", Size::from_gib(most)))
        })
    }
}
