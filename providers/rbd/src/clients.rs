//! Who has an image open, and what nodes have recorded of that in its metadata.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
    str::FromStr,
};

use hawser_provider::Properties;
use serde::Deserialize;

/// librbd copies no key that starts with `.rbd` to a clone.
const OUR_KEY: &str = ".rbd.hawser.dev/client/";
const VENDOR_KEY: &str = ".rbd.csi.ceph.com/clientaddress/";
const SHARED: &str = " shared";

pub(crate) const WATCHER_ADVICE: &str = "Unmap it there, or wait if `ceph rbd task list` shows the manager flattening it. \
    A client that has died is forgotten within a minute";

/// One client of Ceph, for as long as it lives. The nonce tells the clients of a host apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Address {
    socket: SocketAddr,
    nonce: u64,
}

impl Address {
    pub(crate) fn host(self) -> IpAddr {
        self.socket.ip().to_canonical()
    }

    /// In the blocklist, a nonce of 0 stands for the whole host.
    pub(crate) fn is_one_client(self) -> bool {
        self.nonce != 0 && !self.host().is_unspecified()
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = ["v1:", "v2:", "any:"].iter().find_map(|kind| text.strip_prefix(kind)).unwrap_or(text);
        let parse = |(socket, nonce): (&str, &str)| {
            Some(Self { socket: socket.parse().ok()?, nonce: nonce.parse().ok()? })
        };
        text.split_once('/').and_then(parse).ok_or("not a client's address")
    }
}

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.socket, self.nonce)
    }
}

pub(crate) fn list(addresses: &[Address]) -> String {
    Vec::from_iter(addresses.iter().map(Address::to_string)).join(", ")
}

/// What a node wrote when it mapped the image.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Trace {
    pub(crate) key: String,
    pub(crate) node: String,
    pub(crate) clue: Clue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Clue {
    /// A kernel client, which may serve other images too.
    Client { address: Address, is_shared: bool },
    /// ceph-csi records its own process, whose host is all that it has in common with the kernel's client.
    Host(IpAddr),
}

impl Clue {
    pub(crate) fn covers(self, watcher: Address) -> bool {
        match self {
            Self::Client { address, .. } => address == watcher,
            Self::Host(host) => host == watcher.host(),
        }
    }
}

/// The key and the value for a mapping of ours.
pub(crate) fn record(node: &str, address: Address, is_shared: bool) -> (String, String) {
    (format!("{OUR_KEY}{node}"), format!("{address}{}", if is_shared { SHARED } else { "" }))
}

/// What cannot be read is left out: it is no ground for fencing anyone.
pub(crate) fn traces(metadata: Properties) -> Vec<Trace> {
    let trace = |(key, value): (String, String)| {
        let clue = if key.starts_with(OUR_KEY) {
            let address: Address = value.trim_end_matches(SHARED).parse().ok()?;
            address.is_one_client().then_some(Clue::Client { address, is_shared: value.ends_with(SHARED) })?
        } else if key.to_ascii_lowercase().starts_with(VENDOR_KEY) {
            Clue::Host(value.parse().or_else(|_| value.parse().map(Address::host)).ok()?)
        } else {
            return None;
        };
        Some(Trace { node: key.rsplit('/').next()?.into(), key, clue })
    };
    metadata.into_iter().filter_map(trace).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn traces_of_either_plugin_are_read_and_a_whole_host_never_passes_for_a_client() {
        let address: Address = "v1:[fd00::1]:0/7".parse().unwrap();
        let metadata = Properties::from([
            (".rbd.csi.ceph.com/clientAddress/a".into(), "[fd00::1]:0/9".into()),
            (".rbd.csi.ceph.com/clientaddress/handle/b".into(), "fd00::1".into()),
            record("c", address, true),
            record("d", "10.0.0.1:0/0".parse().unwrap(), false),
            (format!("{OUR_KEY}e"), "--help".into()),
        ]);
        let found = Vec::from_iter(traces(metadata).into_iter().map(|trace| (trace.node, trace.clue)));
        let (host, client) = (Clue::Host(address.host()), Clue::Client { address, is_shared: true });
        assert_eq!(found, [("a".into(), host), ("b".into(), host), ("c".into(), client)]);
    }
}
