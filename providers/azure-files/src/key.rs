//! The Secret that holds a storage account's name and key.

use hawser_provider::{Error, Password, Secrets};
use sha2::{Digest, Sha256};

use crate::handle::is_account;

const NAME_KEYS: [&str; 2] = ["azurestorageaccountname", "accountname"];
const KEY_KEYS: [&str; 2] = ["azurestorageaccountkey", "accountkey"];

/// What a class's or a volume's Secret says of the storage account to work in.
pub(crate) struct Pin {
    pub account: String,
    /// A tenant may have written the Secret, and only this proves a right to the account.
    pub key: Password,
}

impl Pin {
    pub(crate) fn of(secrets: &Secrets) -> Result<Self, Error> {
        Ok(Self { account: account_in(secrets)?.into(), key: key_in(secrets)? })
    }

    /// It changes with the key, and does not give that away.
    pub(crate) fn label(&self) -> String {
        let digest = Sha256::digest(self.key.expose());
        digest.iter().take(16).fold(format!("{}/", self.account), |label, byte| format!("{label}{byte:02x}"))
    }
}

pub(crate) fn usual_secret(account: &str) -> String {
    format!("azure-storage-account-{account}-secret")
}

pub(crate) fn account_of_usual_secret(secret: &str) -> Option<&str> {
    secret.strip_prefix("azure-storage-account-")?.strip_suffix("-secret")
}

pub(crate) fn contents(account: &str, key: &Password) -> Secrets {
    Secrets::from_iter([(NAME_KEYS[0].into(), account.into()), (KEY_KEYS[0].into(), key.expose().into())])
}

/// The value is never quoted, since the two entries are easily swapped.
pub(crate) fn account_in(secrets: &Secrets) -> Result<&str, Error> {
    let name = entry(secrets, NAME_KEYS)?;
    is_account(name).then_some(name).ok_or_else(|| {
        Error::invalid(format!("the Secret's {} is not a storage account's name", NAME_KEYS[0]))
    })
}

pub(crate) fn key_in(secrets: &Secrets) -> Result<Password, Error> {
    entry(secrets, KEY_KEYS).map(Password::new)
}

fn entry<'a>(secrets: &'a Secrets, spellings: [&str; 2]) -> Result<&'a str, Error> {
    let under = |spelling: &str| {
        let (_, value) = secrets.expose_all().find(|(key, _)| key.eq_ignore_ascii_case(spelling))?;
        Some(value.trim()).filter(|value| !value.is_empty())
    };
    let found = spellings.into_iter().find_map(under);
    found.ok_or_else(|| Error::invalid(format!("the Secret has no {}", spellings[0])))
}
