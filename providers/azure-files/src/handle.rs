//! The vendor's handles, and our IDs. Every part of an ID is checked, so that it can go into a URL as it is.

use std::fmt;

use hawser_azure::shared::{Home, attribute, is_group, is_subscription, read};
use hawser_provider::{DiskId, Error, Properties, SnapshotId};
use jiff::Timestamp;

pub(crate) const CLAIM_NAME: &str = "csi.storage.k8s.io/pvc/name";
pub(crate) const CLAIM_NAMESPACE: &str = "csi.storage.k8s.io/pvc/namespace";
pub(crate) const VOLUME_NAME: &str = "csi.storage.k8s.io/pv/name";
pub(crate) const LONGEST_SHARE: usize = 63;

/// `<group>#<account>#<share>#<VHD>#<volume>#<secret namespace>#<subscription>`, unchecked. Any may be empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Handle {
    pub group: String,
    pub account: String,
    pub share: String,
    /// Kubernetes puts an in-tree volume's name here.
    pub vhd: String,
    /// Tells apart the volumes of a class that names its share.
    pub volume: String,
    pub namespace: String,
    pub subscription: String,
}

impl Handle {
    /// A text with fewer than three fields says nothing. Volumes that are written by hand often have one.
    pub(crate) fn parse(text: &str) -> Self {
        let fields = Vec::from_iter(text.splitn(8, '#'));
        let field =
            |at: usize| fields.get(at).filter(|_| fields.len() >= 3).copied().unwrap_or_default().to_owned();
        let (group, account, share, vhd) = (field(0), field(1), field(2), field(3));
        if group.is_empty() {
            return Self { account, share, vhd, namespace: field(4), ..Self::default() };
        }
        Self { group, account, share, vhd, volume: field(4), namespace: field(5), subscription: field(6) }
    }

    /// What is mounted: the attributes win over the handle, as in the vendor's node plugin.
    pub(crate) fn of_volume(text: &str, attributes: &Properties) -> Result<Self, Error> {
        // Kubernetes builds an inline volume's handle from a pod's own text, where it could forge the namespace.
        read(attributes, "shareName", "a share's name", |name| (!name.contains('#')).then_some(()))?;
        let mut handle = Self::parse(text);
        for (key, field) in [
            ("resourceGroup", &mut handle.group),
            ("storageAccount", &mut handle.account),
            ("shareName", &mut handle.share),
            ("diskName", &mut handle.vhd),
            ("secretNamespace", &mut handle.namespace),
            ("subscriptionID", &mut handle.subscription),
        ] {
            let value = attribute(attributes, key).map(|value| expanded(value, attributes));
            // A template that cannot be filled in was, when the handle was made.
            if let Some(value) = value.filter(|value| !value.contains("${")) {
                *field = value;
            }
        }
        if handle.vhd.ends_with(".vhd") {
            return Err(Error::invalid(
                "the volume is a disk image on a share (VHD mode), which is not supported",
            )
            .advise("Copy its files to a plain share or a managed disk while the vendor's driver runs."));
        }
        handle.share.make_ascii_lowercase();
        if !is_share(&handle.share) {
            return Err(Error::invalid(format!(
                "{text:?} names no share: a handle is <resource group>#<account>#<share>, unless the attributes have \
                 a valid shareName"
            )));
        }
        Ok(handle)
    }

    pub(crate) fn path(&self, home: &Home) -> Result<SharePath, Error> {
        let subscription = if self.subscription.is_empty() { &home.subscription } else { &self.subscription };
        SharePath::new(AccountPath::new(subscription, &self.group, &self.account)?, &self.share)
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { group, account, share, vhd, volume, namespace, subscription } = self;
        write!(f, "{group}#{account}#{share}#{vhd}#{volume}#{namespace}")?;
        if subscription.is_empty() { Ok(()) } else { write!(f, "#{subscription}") }
    }
}

/// Fills in the tokens whose values are among a volume's attributes.
pub(crate) fn expanded(template: &str, attributes: &Properties) -> String {
    let tokens = [
        ("${pvc.metadata.name}", CLAIM_NAME),
        ("${pvc.metadata.namespace}", CLAIM_NAMESPACE),
        ("${pv.metadata.name}", VOLUME_NAME),
    ];
    let known = tokens.into_iter().filter_map(|(token, key)| Some((token, attribute(attributes, key)?)));
    known.fold(template.to_owned(), |text, (token, value)| text.replace(token, value))
}

/// A storage account, in lower case. A handle can leave its group or its name empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct AccountPath {
    pub subscription: String,
    pub group: String,
    pub name: String,
}

impl AccountPath {
    pub(crate) fn new(subscription: &str, group: &str, name: &str) -> Result<Self, Error> {
        let [subscription, group, name] = [subscription, group, name].map(str::to_lowercase);
        let (wrong, what) = match () {
            () if !is_subscription(&subscription) => (subscription, "a subscription's ID"),
            () if !group.is_empty() && !is_group(&group) => (group, "a resource group's name"),
            () if !name.is_empty() && !is_account(&name) => (name, "a storage account's name"),
            () => return Ok(Self { subscription, group, name }),
        };
        Err(Error::invalid(format!("{wrong:?} is not {what}")))
    }

    pub(crate) fn of_resource(id: &str) -> Result<Self, Error> {
        match Vec::from_iter(id.to_lowercase().split('/'))[..] {
            [
                "",
                "subscriptions",
                subscription,
                "resourcegroups",
                group,
                "providers",
                "microsoft.storage",
                "storageaccounts",
                name,
            ] if !group.is_empty() && !name.is_empty() => Self::new(subscription, group, name),
            _ => Err(Error::invalid(format!("{id:?} is not a storage account's ID"))),
        }
    }

    /// The list that has it: its group's, or else its subscription's.
    pub(crate) fn list(&self) -> String {
        let group =
            if self.group.is_empty() { String::new() } else { format!("/resourceGroups/{}", self.group) };
        format!("/subscriptions/{}{group}/providers/Microsoft.Storage/storageAccounts", self.subscription)
    }

    pub(crate) fn resource(&self) -> String {
        format!("{}/{}", self.list(), self.name)
    }

    pub(crate) fn file_service(&self) -> String {
        format!("{}/fileServices/default", self.resource())
    }
}

/// It prints as its ID, `<subscription>/<group>/<account>/<share>`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SharePath {
    pub account: AccountPath,
    pub name: String,
}

impl SharePath {
    pub(crate) fn new(account: AccountPath, name: &str) -> Result<Self, Error> {
        let path = Self { account, name: name.into() };
        is_share(name)
            .then_some(path)
            .ok_or_else(|| Error::invalid(format!("{name:?} is not a share's name")))
    }

    pub(crate) fn parse(id: &str) -> Result<Self, Error> {
        match Vec::from_iter(id.split('/'))[..] {
            [subscription, group, account, name] => {
                Self::new(AccountPath::new(subscription, group, account)?, name)
            }
            _ => Err(Error::invalid(format!("{id:?} is not a share's ID"))),
        }
    }

    pub(crate) fn id(&self) -> DiskId {
        DiskId::new(self.to_string())
    }

    pub(crate) fn resource(&self) -> String {
        format!("{}/shares/{}", self.account.file_service(), self.name)
    }
}

impl fmt::Display for SharePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let AccountPath { subscription, group, name } = &self.account;
        write!(f, "{subscription}/{group}/{name}/{}", self.name)
    }
}

/// A share at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SnapshotPath {
    pub share: SharePath,
    pub time: Timestamp,
}

impl SnapshotPath {
    /// A volume's handle of any length, then the time, and then perhaps the subscription.
    pub(crate) fn of_handle(text: &str, home: &Home) -> Result<Self, Error> {
        let fields = Vec::from_iter(text.split('#'));
        let timed = fields.iter().enumerate().skip(3).find_map(|(at, field)| Some((at, field.parse().ok()?)));
        let (at, time) = timed.ok_or_else(|| {
            Error::invalid(format!("{text:?} is not a snapshot's handle, which is <volume handle>#<time>"))
        })?;
        let mut handle = Handle::parse(&fields[..at].join("#"));
        if let Some(&subscription) = fields.get(at + 1).filter(|field| !field.is_empty()) {
            handle.subscription = subscription.into();
        }
        Ok(Self { share: handle.path(home)?, time })
    }

    pub(crate) fn parse(id: &SnapshotId) -> Result<Self, Error> {
        let parts = id.as_str().split_once('@').and_then(|(share, time)| Some((share, time.parse().ok()?)));
        let (share, time) = parts.ok_or_else(|| Error::invalid(format!("{id} is not a snapshot's ID")))?;
        Ok(Self { share: SharePath::parse(share)?, time })
    }

    /// As Azure spells it.
    pub(crate) fn moment(&self) -> String {
        format!("{:.7}", self.time)
    }

    pub(crate) fn id(&self) -> SnapshotId {
        SnapshotId::new(format!("{}@{}", self.share, self.moment()))
    }

    pub(crate) fn handle(&self) -> String {
        let AccountPath { subscription, group, name } = &self.share.account;
        format!("{group}#{name}#{}####{}#{subscription}", self.share.name, self.moment())
    }
}

pub(crate) fn is_account(name: &str) -> bool {
    (3..=24).contains(&name.len()) && is_lower_alphanumeric(name)
}

pub(crate) fn is_share(name: &str) -> bool {
    (3..=LONGEST_SHARE).contains(&name.len()) && name.split('-').all(is_lower_alphanumeric)
}

fn is_lower_alphanumeric(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
}

/// Whether a share's name ends as that of a provisioned volume does, with `pvc-` or `pvcn-` and a claim's UID.
pub(crate) fn is_named_for_a_claim(share: &str) -> bool {
    let mut words = share.rsplit('-');
    let mut is_hex = |length| {
        words
            .next()
            .is_some_and(|word| word.len() == length && word.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    [12, 4, 4, 4, 8].into_iter().all(&mut is_hex) && matches!(words.next(), Some("pvc" | "pvcn"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{home, map};

    fn id(handle: &str, attributes: &[(&str, &str)]) -> Result<String, Error> {
        Ok(Handle::of_volume(handle, &map(attributes))?.path(&home())?.to_string())
    }

    #[test]
    fn every_form_of_a_handle_gives_its_share() {
        for (handle, expected) in [
            ("G#acct#data", "s/g/acct/data"),
            ("G#acct#data###shop", "s/g/acct/data"),
            ("G#acct#data##pvc-1#shop#OTHER", "other/g/acct/data"),
            ("#acct#data#pv-1#shop", "s//acct/data"),
            ("G##data###shop", "s/g//data"),
        ] {
            assert_eq!(id(handle, &[]).unwrap(), expected);
        }
        let by_hand =
            [("StorageAccount", "acct"), ("sharename", "${pvc.metadata.name}"), (CLAIM_NAME, "data")];
        assert_eq!(id("anything", &by_hand).unwrap(), "s//acct/data");
        assert_eq!(id("g#acct#made", &by_hand[..2]).unwrap(), "s/g/acct/made");
    }

    #[test]
    fn what_could_leave_its_place_in_a_url_is_refused() {
        for handle in
            ["", "g#acct", "g#acct#", "..#acct#data", "g#a/b#data", "g#acct#a?b", "g#acct#data####s/t"]
        {
            id(handle, &[]).expect_err(handle);
        }
        assert!(id("g#acct#data#disk.vhd##shop", &[]).unwrap_err().cause.contains("VHD"));
    }

    #[test]
    fn every_form_of_a_snapshots_handle_gives_its_moment() {
        let time = "2026-01-02T03:04:05.0000000Z";
        for (volume, tail, share) in [
            ("g#acct#data###shop", "#s", "s/g/acct/data"),
            ("g#acct#data###shop", "", "s/g/acct/data"),
            ("g#acct#data###shop#t", "#t", "t/g/acct/data"),
            ("g#acct#data###shop#t", "", "t/g/acct/data"),
            ("#acct#data#pv-1#shop", "#t", "t//acct/data"),
            ("g#acct#data", "", "s/g/acct/data"),
        ] {
            let path = SnapshotPath::of_handle(&format!("{volume}#{time}{tail}"), &home()).unwrap();
            assert_eq!(path.id().as_str(), format!("{share}@{time}"));
            assert_eq!(SnapshotPath::parse(&path.id()).unwrap(), path);
            assert_eq!(SnapshotPath::of_handle(&path.handle(), &home()).unwrap(), path);
        }
        SnapshotPath::of_handle("g#acct#data###shop", &home()).unwrap_err();
    }

    #[test]
    fn only_a_whole_uid_shows_that_a_share_was_provisioned() {
        let uid = "0b1c2d3e-0000-4000-8000-000000000001";
        for (prefix, expected) in
            [("pvc", true), ("pvcn", true), ("kubernetes-dynamic-pvc", true), ("data", false)]
        {
            assert_eq!(is_named_for_a_claim(&format!("{prefix}-{uid}")), expected);
        }
        assert!(!is_named_for_a_claim("pvc-data") && !is_named_for_a_claim(&format!("pvc-{uid}-copy")));
    }
}
