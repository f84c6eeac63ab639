//! A request in Kubernetes' terms, and how it is read from HTTP.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use serde_json::Value;

use crate::object::{self, meta};
use crate::refusal::{self, bad_request, not_modelled};
use crate::{Kind, Refusal};

const MERGE_PATCH: &str = "application/merge-patch+json";

/// What a request does, as RBAC names it. A replace is [`Verb::Update`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
}

impl Verb {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
        }
    }

    pub fn is_write(self) -> bool {
        !matches!(self, Self::Get | Self::List | Self::Watch)
    }

    pub(crate) fn find(name: &str) -> Option<Self> {
        [Self::Get, Self::List, Self::Watch, Self::Create, Self::Update, Self::Patch, Self::Delete]
            .into_iter()
            .find(|verb| verb.as_str() == name)
    }
}

/// One request, as faults and the journal see it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub user: String,
    pub verb: Verb,
    pub kind: Kind,
    /// Whether it addresses the status subresource.
    pub status: bool,
    /// Empty for cluster-scoped kinds and across all namespaces.
    pub namespace: String,
    /// Empty for a list or watch that selects no name.
    pub name: String,
    /// The object, merge patch or delete options; null for a read.
    pub body: Arc<Value>,
}

/// The query parameters of a list or watch.
#[derive(Default)]
pub(crate) struct Query {
    watch: bool,
    name: String,
    /// What a list selects besides a name: JSON pointers, each with the value that it must have.
    pub(crate) required: Vec<(String, String)>,
    pub(crate) revision: Option<u64>,
    pub(crate) limit: usize,
    pub(crate) continue_token: String,
    pub(crate) timeout: Option<Duration>,
}

impl Request {
    pub(crate) fn new(user: &str, verb: Verb, kind: Kind, key: &str, body: Value) -> Self {
        let (namespace, name) = object::split_key(key);
        let (user, namespace, name) = (user.into(), namespace.into(), name.into());
        Self { user, verb, kind, status: false, namespace, name, body: Arc::new(body) }
    }

    /// The object's key: `namespace/name`, or the name alone outside namespaces.
    pub fn key(&self) -> String {
        object::key(&self.namespace, &self.name)
    }

    /// The resource as RBAC names it, such as `volumeattachments/status`.
    pub fn resource(&self) -> String {
        format!("{}{}", self.kind.plural(), if self.status { "/status" } else { "" })
    }

    /// Whether this list or watch covers the object at `key`.
    pub(crate) fn selects(&self, key: &str) -> bool {
        let (namespace, name) = object::split_key(key);
        (self.namespace.is_empty() || self.namespace == namespace)
            && (self.name.is_empty() || self.name == name)
    }

    pub(crate) fn parse(user: &str, head: &Parts, body: &[u8]) -> Result<(Self, Query), Refusal> {
        let path = head.uri.path();
        let Route { kind, namespace, name, status } = Route::parse(path)
            .ok_or_else(|| refusal::with_code(404, format_args!("the server has no resource at {path}")))?;
        let query = Query::parse(head.uri.query().unwrap_or_default())?;
        let scoped = !(kind.is_namespaced() && namespace.is_empty());
        let verb = match (&head.method, name.is_empty()) {
            (&Method::POST, true) if scoped => Some(Verb::Create),
            _ if kind == Kind::AccessReview => None,
            (&Method::GET, true) => Some(if query.watch { Verb::Watch } else { Verb::List }),
            (&Method::GET, false) => Some(Verb::Get),
            (&Method::PUT, false) => Some(Verb::Update),
            (&Method::PATCH, false) => Some(Verb::Patch),
            (&Method::DELETE, false) if !status => Some(Verb::Delete),
            _ => None,
        }
        .ok_or_else(|| refusal::with_code(405, format_args!("{} is not allowed on {path}", head.method)))?;
        if verb == Verb::Patch && head.headers.get(CONTENT_TYPE).is_none_or(|media| media != MERGE_PATCH) {
            return Err(refusal::with_code(
                415,
                format_args!("the only patch type supported is {MERGE_PATCH}"),
            ));
        }
        let body =
            if body.is_empty() { Value::Null } else { serde_json::from_slice(body).map_err(bad_request)? };
        let name = match verb {
            Verb::Create => meta(&body, "name"),
            Verb::List | Verb::Watch => &query.name,
            _ => name,
        };
        let (user, namespace, name) = (user.into(), namespace.into(), name.into());
        Ok((Self { user, verb, kind, status, namespace, name, body: Arc::new(body) }, query))
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {} {}", self.user, self.verb.as_str(), self.resource(), self.key())
    }
}

struct Route<'a> {
    kind: Kind,
    namespace: &'a str,
    name: &'a str,
    status: bool,
}

impl<'a> Route<'a> {
    fn parse(path: &'a str) -> Option<Self> {
        let segments: Vec<_> = path.split('/').skip(1).collect();
        let (group, rest) = match &segments[..] {
            ["api", "v1", rest @ ..] => ("", rest),
            ["apis", group, "v1", rest @ ..] => (*group, rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !matches!(rest, [] | ["status"]) => (*namespace, rest),
            _ => ("", rest),
        };
        let (plural, name, status) = match *rest {
            [plural] => (plural, "", false),
            [plural, name] => (plural, name, false),
            [plural, name, "status"] => (plural, name, true),
            _ => return None,
        };
        let kind = Kind::find(group, plural)?;
        let in_scope = if namespace.is_empty() {
            !kind.is_namespaced() || name.is_empty()
        } else {
            kind.is_namespaced()
        };
        (in_scope && (!status || kind.has_status())).then_some(Self { kind, namespace, name, status })
    }
}

impl Query {
    fn parse(query: &str) -> Result<Self, Refusal> {
        let mut parsed = Self::default();
        for (name, value) in form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !value.is_empty()) {
            match (&*name, &*value) {
                ("watch", value) => parsed.watch = matches!(value, "true" | "1"),
                ("resourceVersion", value) => parsed.revision = Some(number(&name, value)?),
                ("limit", value) => parsed.limit = number(&name, value)?,
                ("continue", value) => parsed.continue_token = value.into(),
                ("timeoutSeconds", value) => {
                    parsed.timeout = Some(number::<u32>(&name, value)?)
                        .filter(|s| *s > 0)
                        .map(|s| Duration::from_secs(s.into()));
                }
                ("fieldSelector", selector) if selector.starts_with("spec.nodeName=") => {
                    parsed.required.push(("/spec/nodeName".into(), equality(&name, selector)?.1.into()));
                }
                ("labelSelector", selector) => {
                    let (label, wanted) = equality(&name, selector)?;
                    let pointer = format!("/metadata/labels/{}", label.replace('/', "~1"));
                    parsed.required.push((pointer, wanted.into()));
                }
                ("fieldSelector", selector) => {
                    let selected = selector.strip_prefix("metadata.name=").filter(|rest| !rest.contains(','));
                    let selected =
                        selected.ok_or_else(|| not_modelled(format_args!("fieldSelector={selector}")))?;
                    parsed.name = selected.trim_start_matches('=').into();
                }
                // A server may send no bookmarks, and the others do not change the answer here.
                ("allowWatchBookmarks" | "fieldManager" | "timeout", _)
                | ("resourceVersionMatch", "NotOlderThan") => {}
                (name, value) => return Err(not_modelled(format_args!("{name}={value}"))),
            }
        }
        if parsed.watch && !parsed.required.is_empty() {
            return Err(not_modelled("a watch that selects more than a name"));
        }
        Ok(parsed)
    }
}

/// The two sides of a selector that is one `key=value`.
fn equality<'a>(name: &str, selector: &'a str) -> Result<(&'a str, &'a str), Refusal> {
    let sides = selector.split_once('=').filter(|_| !selector.contains([',', '!']));
    let (key, value) = sides.ok_or_else(|| not_modelled(format_args!("{name}={selector}")))?;
    Ok((key, value.trim_start_matches('=')))
}

fn number<T: FromStr>(name: &str, value: &str) -> Result<T, Refusal> {
    value.parse().map_err(|_| bad_request(format_args!("{name} must be a whole number, not {value:?}")))
}
