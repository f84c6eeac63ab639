//! What several providers need and the controller does not: config files, logins and HTTP.

mod files;
pub mod http;
pub mod ini;
mod session;

pub use files::{Reloading, read_file, text_of};
pub use session::Session;

/// Why a provider cannot start, in one line that holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);
