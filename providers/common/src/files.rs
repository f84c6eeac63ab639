//! Config files, which Kubernetes replaces under a running process when their Secret changes.

use std::{fs::File, io::Read, path::Path, sync::Arc, time::Duration};

use hawser_provider::Size;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::ConfigError;

/// No Secret or ConfigMap is larger.
const LARGEST: Size = Size::MIB;
const REREAD_AFTER: Duration = Duration::from_secs(1);

pub fn read_file(path: &Path) -> Result<Vec<u8>, ConfigError> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(LARGEST.bytes() + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 <= LARGEST.bytes() => Ok(bytes),
        Ok(_) => Err(ConfigError(format!("{} is longer than the limit of {LARGEST}B", path.display()))),
        Err(error) => Err(ConfigError(format!("cannot read {}: {error}", path.display()))),
    }
}

/// Without any byte order mark.
pub fn text_of(bytes: &[u8]) -> Result<&str, ConfigError> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    Ok(text.ok_or_else(|| ConfigError("it is not UTF-8 text".into()))?.trim_start_matches('\u{feff}'))
}

/// What a loader last gave. While it fails, as on a file with a typing error, the last good value stays.
pub struct Reloading<T> {
    load: Box<dyn Fn() -> Result<T, ConfigError> + Send + Sync>,
    latest: Mutex<Latest<T>>,
}

struct Latest<T> {
    value: Arc<T>,
    tried_at: Instant,
    failure: Option<ConfigError>,
}

impl<T: PartialEq> Reloading<T> {
    pub fn new(
        load: impl Fn() -> Result<T, ConfigError> + Send + Sync + 'static,
    ) -> Result<Self, ConfigError> {
        let latest = Latest { value: Arc::new(load()?), tried_at: Instant::now(), failure: None };
        Ok(Self { load: Box::new(load), latest: Mutex::new(latest) })
    }

    /// At most a second old. It is the same allocation for as long as the value is equal.
    pub fn current(&self) -> Arc<T> {
        let mut latest = self.latest.lock();
        if latest.tried_at.elapsed() >= REREAD_AFTER {
            latest.tried_at = Instant::now();
            match (self.load)() {
                Ok(value) => {
                    if value != *latest.value {
                        tracing::info!("read a changed configuration");
                        latest.value = Arc::new(value);
                    }
                    latest.failure = None;
                }
                Err(error) if latest.failure.as_ref() == Some(&error) => {}
                Err(error) => {
                    tracing::warn!(%error, "keeping the last good configuration");
                    latest.failure = Some(error);
                }
            }
        }
        Arc::clone(&latest.value)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_changed_file_is_followed_and_a_broken_one_is_not() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("conf");
        let read = path.clone();
        fs::write(&path, "\u{feff}one").unwrap();
        let file = Reloading::new(move || Ok(text_of(&read_file(&read)?)?.to_owned())).unwrap();
        for (written, expected) in
            [(&b"one"[..], "one"), (b"two", "two"), (b"\xff", "two"), (b"three", "three")]
        {
            fs::write(&path, written).unwrap();
            tokio::time::advance(REREAD_AFTER).await;
            assert_eq!(*file.current(), expected);
        }
    }

    #[test]
    fn an_endless_file_is_refused() {
        assert_eq!(
            read_file(Path::new("/dev/zero")).unwrap_err().0,
            "/dev/zero is longer than the limit of 1MiB"
        );
    }
}
