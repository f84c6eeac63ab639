//! An action: how it is told from the others, and the API versions that it takes.

use super::error::{Error, Result, ensure};
use super::request::{Input, Params, Reply, form};
use super::throttle::Policy;

const DISK_VERSIONS: &[&str] =
    &["2022-07-02", "2023-01-02", "2023-04-02", "2023-10-02", "2024-03-02", "2025-01-02", "2026-03-02"];
const VM_VERSIONS: &[&str] =
    &["2023-09-01", "2024-03-01", "2024-07-01", "2024-11-01", "2025-04-01", "2025-11-01", "2026-04-01"];
const STORAGE_VERSIONS: &[&str] = &["2023-05-01", "2024-01-01", "2025-01-01", "2025-06-01", "2026-09-01"];
const TAG_VERSIONS: &[&str] = &["2019-10-01", "2021-04-01", "2022-09-01", "2024-03-01"];

pub(crate) const SIGN_IN: (&str, &str) = ("/{tenant}", "oauth2/v2.0/token");

type Run<W> = fn(&mut W, &Input) -> Result<Reply>;

pub(crate) struct Route<W> {
    pub(crate) action: &'static str,
    method: &'static str,
    scope: &'static str,
    path: &'static str,
    pub(super) policy: Policy,
    pub(super) run: Run<W>,
}

pub(crate) const fn route<W>(
    action: &'static str,
    method: &'static str,
    (scope, path): (&'static str, &'static str),
    policy: Policy,
    run: Run<W>,
) -> Route<W> {
    Route { action, method, scope, path, policy, run }
}

impl<W> Route<W> {
    /// The values of its placeholders, if the request is one of these.
    pub(super) fn capture(&self, method: &str, path: &str) -> Option<Params> {
        if method != self.method {
            return None;
        }
        let (mut names, mut given) = (Params::new(), path.split('/'));
        for wanted in self.scope.split('/').chain(self.path.split('/')) {
            let segment = given.next()?;
            match wanted.strip_prefix('{').and_then(|name| name.strip_suffix('}')) {
                Some(name) if !segment.is_empty() => {
                    let escaped = segment.replace('+', "%2B").replace('&', "%26");
                    names.extend(form(format!("{name}={escaped}").as_bytes()));
                }
                None if wanted.eq_ignore_ascii_case(segment) => {}
                _ => return None,
            }
        }
        given.next().is_none().then_some(names)
    }

    fn resource_type(&self) -> String {
        self.path.split('/').filter(|segment| !segment.starts_with('{')).collect::<Vec<_>>().join("/")
    }

    /// What a role must allow, such as `Microsoft.Compute/disks/write`.
    pub(super) fn permission(&self) -> String {
        if self.is_tags() {
            return "Microsoft.Resources/tags/write".into();
        }
        let verb = match self.method {
            "GET" => "read",
            "DELETE" => "delete",
            "POST" => "action",
            _ => "write",
        };
        format!("{}/{}/{verb}", self.scope.rsplit('/').next().unwrap_or_default(), self.resource_type())
    }

    fn is_tags(&self) -> bool {
        self.action.starts_with("Tags.")
    }

    fn is_storage(&self) -> bool {
        self.scope.ends_with("Microsoft.Storage")
    }

    pub(super) fn throttled(&self) -> Error {
        let message = "The request is being throttled as the limit has been reached for its operation type.";
        if self.is_storage() { Error::new(429, "TooManyRequests", message) } else { Error::throttled() }
    }

    pub(super) fn check_version(&self, input: &Input) -> Result<()> {
        let version = input.get("api-version").ok_or_else(|| {
            let message = "The api-version query parameter (?api-version=) is required for all requests.";
            Error::new(400, "MissingApiVersionParameter", message)
        })?;
        let is_disk = self.action.starts_with("Disk") || self.action.starts_with("Snapshot");
        let compute = if is_disk { DISK_VERSIONS } else { VM_VERSIONS };
        let known = if self.is_storage() {
            STORAGE_VERSIONS
        } else if self.is_tags() {
            TAG_VERSIONS
        } else {
            compute
        };
        ensure!(known.contains(&version), {
            let (kind, known) = (self.resource_type(), known.join(", "));
            let message = format!(
                "No registered resource provider found for API version '{version}' for type '{kind}'. The \
                 supported api-versions are '{known}'."
            );
            Error::new(400, "NoRegisteredProviderFound", message)
        });
        Ok(())
    }
}
