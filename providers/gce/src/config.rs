//! The vendor's `--cloud-config` file, and the settings that come from flags.

use std::{collections::BTreeMap, fmt};

use hawser_provider_common::{http, ini};

/// Why the provider cannot start, in one line that holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub(crate) String);

impl From<hawser_provider_common::ConfigError> for ConfigError {
    fn from(error: hawser_provider_common::ConfigError) -> Self {
        Self(error.0)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The Compute API's address, with or without `/compute/v1`.
    pub endpoint: Option<String>,
    /// For every new disk. A class's own labels win.
    pub extra_labels: BTreeMap<String, String>,
    /// Where to ask for a missing project or zone. By default `GCE_METADATA_HOST`, else the usual address.
    pub metadata_host: Option<String>,
}

/// The `[global]` section. The default is what an empty file gives.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Config {
    pub project_id: Option<String>,
    pub zone: Option<String>,
    pub token_url: Option<String>,
    pub token_body: Option<String>,
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { project_id, zone, .. } = self;
        f.debug_struct("Config").field("project_id", project_id).field("zone", zone).finish_non_exhaustive()
    }
}

impl Config {
    /// Other keys and sections are skipped, since Kubernetes' cloud provider shares the file.
    pub fn parse(bytes: &[u8]) -> Result<Self, ConfigError> {
        let mut config = Self::default();
        for entry in ini::parse(bytes)?
            .iter()
            .filter(|section| section.name == "global")
            .flat_map(|section| &section.entries)
        {
            let field = match entry.key.as_str() {
                "project-id" => &mut config.project_id,
                "zone" => &mut config.zone,
                "token-url" => &mut config.token_url,
                "token-body" => &mut config.token_body,
                _ => continue,
            };
            *field = Some(entry.text()?).filter(|value| !value.is_empty());
        }
        // The vendor's way to ask for the default credentials.
        config.token_url.take_if(|url| url == "nil");
        Ok(config)
    }
}

pub(crate) fn http_url(what: &str, text: &str) -> Result<reqwest::Url, ConfigError> {
    Ok(http::private_url(what, text)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_loopback_only() {
        let urls = [
            "https://example.com",
            "http://127.0.0.1:1",
            "http://[::1]",
            "http://example.com",
            "http://127.0.0.1.example.com",
        ];
        assert_eq!(urls.map(|url| http_url("it", url).is_ok()), [true, true, true, false, false]);
    }

    #[test]
    fn a_file_is_read_as_people_save_it() {
        let file = "\u{feff}; ours\r\n[ Global ] # here\r\n Project-ID=acme ; prod\r\nzone = 'us-central1-a'\r\n\
                    multizone\r\nnode-tags = \"a\r\ntoken-url = \"https://t/#x\" # why\r\n\
                    token-body = \"{\\\"a\\\":\\\"b;c\\\"}\"\r\n[other]\r\nzone = elsewhere";
        let Config { project_id, zone, token_url, token_body } = Config::parse(file.as_bytes()).unwrap();
        let read = [project_id, zone, token_url, token_body].map(Option::unwrap);
        assert_eq!(read, ["acme", "us-central1-a", "https://t/#x", r#"{"a":"b;c"}"#]);
    }

    #[test]
    fn nothing_empty_and_nil_are_all_unset() {
        for file in ["", "[global]\nzone =\nproject-id = \"\"\ntoken-url = nil"] {
            assert_eq!(Config::parse(file.as_bytes()), Ok(Config::default()));
        }
    }

    #[test]
    fn a_fault_names_its_line_and_quotes_nothing() {
        for (file, start) in [
            (&b"token-body = hush"[..], "line 1 comes before"),
            (b"[global\nhush", "line 1 is not a section"),
            (b"[global]\ntoken-body = \"hush", "line 2 has bad quoting"),
            (b"[global]\ntoken-body = \"a\" hush", "line 2 has bad quoting"),
            (b"[global]\n\ntoken-body: hush", "line 3 is not of the form"),
            (b"[global]\nproject_id = hush", "line 2 is not of the form"),
            (b"\xff\xfe[\0g\0", "it is not UTF-8"),
        ] {
            let message = Config::parse(file).unwrap_err().to_string();
            assert!(message.starts_with(start) && !message.contains("hush"), "{message}");
        }
        let config = Config::parse(b"[global]\ntoken-body = hush\ntoken-url = hush").unwrap();
        assert!(!format!("{config:?}").contains("hush"));
    }
}
