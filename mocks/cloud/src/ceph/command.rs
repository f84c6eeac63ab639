//! Command lines, and the ways in which they fail.

use std::collections::BTreeMap;

use rustix::io::Errno;

use super::{Invocation, Output, Place};

const EVERYWHERE: &str = "conf err-to-stderr id keyfile keyring log-to-stderr mon-host no-mon-config";
const SHAPE: &str = "data-pool image-feature object-size stripe-count stripe-unit";

/// Each command, its operands, and its own options.
const GRAMMAR: &[(&str, &str, &[&str])] = &[
    ("ceph osd blocklist add", "address seconds", &[]),
    ("ceph osd lspools", "", &["format"]),
    ("ceph rbd task add flatten", "image", &[]),
    ("ceph rbd task add trash remove", "image", &[]),
    ("rados getomapval", "object key file", &["pool namespace"]),
    ("rados listomapvals", "object", &["pool namespace"]),
    ("rados listwatchers", "object", &["pool namespace"]),
    ("rados rmomapkey", "object key", &["pool namespace"]),
    ("rados rm", "object", &["pool namespace"]),
    ("rados setomapval", "object key value", &["pool namespace"]),
    ("rbd children", "image", &["all descendants format"]),
    ("rbd clone", "image child", &[SHAPE, "rbd-default-clone-format"]),
    ("rbd create", "image", &[SHAPE, "size"]),
    ("rbd flatten", "image", &["no-progress"]),
    ("rbd image-meta list", "image", &["format"]),
    ("rbd image-meta remove", "image key", &[]),
    ("rbd image-meta set", "image key value", &[]),
    ("rbd info", "image", &["format image-id namespace pool"]),
    ("rbd lock ls", "image", &["format"]),
    ("rbd lock rm", "image lock locker", &[]),
    ("rbd ls", "", &["format long namespace pool"]),
    ("rbd resize", "image", &["no-progress size"]),
    ("rbd rm", "image", &["no-progress"]),
    ("rbd snap create", "image", &["no-progress"]),
    ("rbd snap rm", "image", &["no-progress"]),
    ("rbd status", "image", &["format"]),
    ("rbd trash ls", "", &["format namespace pool"]),
    ("rbd trash mv", "image", &[]),
    ("rbd trash rm", "image", &["no-progress"]),
];

pub(super) type Answer = Result<String, Failure>;

pub(super) struct Command {
    pub(super) action: &'static str,
    /// Options and operands, by name.
    pub(super) params: BTreeMap<String, String>,
}

impl Command {
    pub(super) fn exists(action: &str) -> bool {
        GRAMMAR.iter().any(|(name, ..)| *name == action)
    }

    pub(super) fn parse(Invocation { program, args, .. }: &Invocation) -> Result<Self, String> {
        let (mixed, plain) = args.split_at(args.iter().position(|arg| arg == "--").unwrap_or(args.len()));
        let (options, words): (Vec<_>, Vec<_>) = mixed.iter().partition(|arg| arg.starts_with('-'));
        let words = Vec::from_iter([program].into_iter().chain(words).chain(plain.iter().skip(1)));
        let is_it =
            |name: &str| name.split(' ').eq(words.iter().take(name.split(' ').count()).map(|it| it.as_str()));
        let &(action, names, own) = GRAMMAR.iter().find(|(name, ..)| is_it(name)).ok_or("unknown command")?;
        let operands = &words[action.split(' ').count()..];
        if operands.len() > names.split_whitespace().count() {
            return Err("too many arguments".into());
        }
        let named = names.split(' ').zip(operands).map(|(name, value)| (name.to_owned(), (*value).clone()));
        let mut params = BTreeMap::from_iter(named);
        for option in options {
            let bare = option.trim_start_matches("--");
            let (name, value) = bare.split_once('=').unwrap_or((bare, "true"));
            let mut known = own.iter().chain(&[EVERYWHERE]).flat_map(|names| names.split(' '));
            if value.is_empty() || !known.any(|known| known == name) {
                return Err(format!("unrecognised option '{option}'"));
            }
            params.insert(name.into(), value.into());
        }
        Ok(Self { action, params })
    }

    /// Empty if it is missing.
    pub(super) fn get(&self, name: &str) -> &str {
        self.params.get(name).map_or("", String::as_str)
    }

    pub(super) fn place(&self) -> Place {
        Place { pool: self.get("pool").into(), namespace: self.get("namespace").into() }
    }

    pub(super) fn spec(&self, name: &str) -> Result<Spec, Failure> {
        Spec::parse(self.get(name))
    }
}

/// `pool/namespace/name@snapshot`.
pub(super) struct Spec {
    pub(super) place: Place,
    pub(super) name: String,
    pub(super) snapshot: Option<String>,
}

impl Spec {
    pub(super) fn parse(text: &str) -> Result<Self, Failure> {
        let (path, snapshot) =
            text.split_once('@').map_or((text, None), |(path, at)| (path, Some(at.into())));
        let (pool, namespace, name) = match Vec::from_iter(path.split('/'))[..] {
            [pool, name] => (pool, "", name),
            [pool, namespace, name] => (pool, namespace, name),
            _ => return Err(Failure::new(Errno::INVAL, format!("invalid spec '{text}'"))),
        };
        Ok(Self {
            place: Place { pool: pool.into(), namespace: namespace.into() },
            name: name.into(),
            snapshot,
        })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{doing}: {errno}")]
pub(super) struct Failure {
    errno: Errno,
    doing: String,
}

impl Failure {
    pub(super) fn new(errno: Errno, doing: impl Into<String>) -> Self {
        Self { errno, doing: doing.into() }
    }

    /// As `strerror` has it.
    pub(super) fn code(&self) -> String {
        self.errno.to_string().split(" (os error").next().unwrap_or_default().into()
    }

    pub(super) fn output(&self, program: &str) -> Output {
        let (number, doing, code) = (self.errno.raw_os_error(), &self.doing, self.code());
        let line = match program {
            "rados" if doing.starts_with("No such key") => {
                return Output { code: 1, stdout: format!("{doing}\n"), stderr: String::new() };
            }
            "rados" => format!("{doing}: ({number}) {code}"),
            "rbd" => format!("rbd: {doing}: ({number}) {code}"),
            _ if self.errno == Errno::NOENT => format!("Error ENOENT: {doing}"),
            _ => format!("[errno {number}] {code} ({doing})"),
        };
        Output {
            code: if program == "rados" { 1 } else { number },
            stdout: String::new(),
            stderr: line + "\n",
        }
    }
}
