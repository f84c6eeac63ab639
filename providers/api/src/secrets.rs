use std::{collections::BTreeMap, fmt};

/// The contents of the Secret that a class or a volume names. Its values cannot be printed.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secrets(BTreeMap<String, String>);

impl Secrets {
    pub fn expose(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn expose_all(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<(String, String)> for Secrets {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(entries: I) -> Self {
        Self(entries.into_iter().collect())
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretName {
    pub namespace: String,
    pub name: String,
}

/// A Secret that nodes need in order to mount a volume.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MountKey {
    pub secret: SecretName,
    pub contents: Secrets,
}

/// Text that cannot be printed.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Password(String);

impl Password {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// For sending. From then on, [`crate::redact`] hides it.
    pub fn expose(&self) -> &str {
        crate::conceal(&self.0);
        &self.0
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_output_has_keys_and_no_values() {
        let secrets = Secrets::from_iter([("userKey".to_owned(), "hunter2".to_owned())]);
        assert_eq!(format!("{secrets:?}"), r#"{"userKey"}"#);
    }
}
