//! Resource IDs. Every part is checked as it is read, so that it can go into a URL as it is.

use std::fmt;

use hawser_provider::{DiskId, Error, MachineId, NodeIdentity, SnapshotId};

use crate::Config;

pub(crate) const LONGEST_NAME: usize = 80;
const GROUP_LABEL: &str = "kubernetes.azure.com/resource-group";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Group {
    pub subscription: String,
    pub name: String,
}

impl Group {
    /// Splits an ID into its group and what follows `Microsoft.Compute`.
    fn split(id: &str) -> Option<(Self, Vec<&str>)> {
        let parts: Vec<_> = id.strip_prefix('/')?.split('/').collect();
        let ([subscriptions, subscription, groups, name, providers, compute], rest) =
            parts.split_first_chunk()?;
        let keywords = [*subscriptions, groups, providers, compute].join("/");
        let valid = keywords.eq_ignore_ascii_case("subscriptions/resourceGroups/providers/Microsoft.Compute")
            && is_subscription(subscription)
            && is_group(name)
            && rest.iter().all(|part| is_name(part));
        valid.then(|| (Self { subscription: (*subscription).into(), name: (*name).into() }, rest.to_vec()))
    }

    /// The group and name in the ID of a `noun`, which is one of `kind`.
    fn member(id: &str, kind: &str, noun: &str) -> Result<(Self, String), Error> {
        match Self::split(id) {
            Some((group, rest)) if rest.len() == 2 && rest[0].eq_ignore_ascii_case(kind) => {
                Ok((group, rest[1].into()))
            }
            _ => Err(Error::invalid(format!(
                "{id:?} is not a {noun}'s ID, which has the form \
                 /subscriptions/<ID>/resourceGroups/<group>/providers/Microsoft.Compute/{kind}/<name>"
            ))),
        }
    }

    /// The path of the group's compute resources of one kind.
    pub(crate) fn path(&self, kind: &str) -> String {
        let Self { subscription, name } = self;
        format!("/subscriptions/{subscription}/resourceGroups/{name}/providers/Microsoft.Compute/{kind}")
    }
}

/// A disk's address, which prints as its resource ID.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DiskPath {
    pub group: Group,
    pub name: String,
}

impl DiskPath {
    pub(crate) fn parse(id: &str) -> Result<Self, Error> {
        Group::member(id, "disks", "managed disk").map(|(group, name)| Self { group, name })
    }

    pub(crate) fn id(&self) -> DiskId {
        DiskId::new(self.to_string().to_lowercase())
    }
}

impl fmt::Display for DiskPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.group.path("disks"), self.name)
    }
}

/// A snapshot's address, which prints as its resource ID.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SnapshotPath {
    pub group: Group,
    pub name: String,
}

impl SnapshotPath {
    pub(crate) fn parse(id: &str) -> Result<Self, Error> {
        Group::member(id, "snapshots", "snapshot").map(|(group, name)| Self { group, name })
    }

    /// The vendor also takes a bare name, for a snapshot in `home`.
    pub(crate) fn of_handle(handle: &str, home: &Group) -> Result<Self, Error> {
        if is_name(handle) {
            Ok(Self { group: home.clone(), name: handle.into() })
        } else {
            Self::parse(handle)
        }
    }

    pub(crate) fn id(&self) -> SnapshotId {
        SnapshotId::new(self.to_string().to_lowercase())
    }
}

impl fmt::Display for SnapshotPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.group.path("snapshots"), self.name)
    }
}

/// A machine's address. Members of availability sets and of flexible scale sets are ordinary VMs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct VmPath {
    pub group: Group,
    /// A uniform scale set, in which `name` is the instance ID.
    pub scale_set: Option<String>,
    pub name: String,
}

impl VmPath {
    pub(crate) fn parse(id: &str) -> Result<Self, Error> {
        let lower = id.to_lowercase();
        let path = Group::split(&lower).and_then(|(group, rest)| match rest[..] {
            ["virtualmachines", name] => Some(Self { group, scale_set: None, name: name.into() }),
            ["virtualmachinescalesets", set, "virtualmachines", name] => Some(match instance_id(set, name) {
                Some(instance) => Self { group, scale_set: Some(set.into()), name: instance.into() },
                None => Self { group, scale_set: None, name: name.into() },
            }),
            _ => None,
        });
        path.ok_or_else(|| Error::invalid(format!("{id:?} is not the ID of an Azure virtual machine")))
    }

    /// The path of the list that has this machine.
    pub(crate) fn collection(&self) -> String {
        match &self.scale_set {
            Some(set) => self.group.path(&format!("virtualMachineScaleSets/{set}/virtualMachines")),
            None => self.group.path("virtualMachines"),
        }
    }

    pub(crate) fn id(&self) -> MachineId {
        MachineId::new(format!("{}/{}", self.collection(), self.name).to_lowercase())
    }
}

/// A disk names a uniform instance `<set>_<ID>`. A flexible set's VM is `<set>_<8 hex digits>`.
fn instance_id<'a>(set: &str, name: &'a str) -> Option<&'a str> {
    let id = name.strip_prefix(set).and_then(|rest| rest.strip_prefix('_')).unwrap_or(name);
    ((1..8).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_digit())).then_some(id)
}

/// A machine as Azure names it in a reply. One of an unknown kind still counts as a disk's holder.
pub(crate) fn reported_machine(id: &str) -> MachineId {
    VmPath::parse(id).map_or_else(|_| MachineId::new(id.to_lowercase()), |path| path.id())
}

/// The machine in a Node's `providerID`. `None` if something other than Azure's cloud provider set that.
pub(crate) fn provided_machine(provider_id: &str) -> Option<Result<MachineId, Error>> {
    let id = provider_id.strip_prefix("azure://")?.trim_start_matches('/');
    Some(VmPath::parse(&format!("/{id}")).map(|path| path.id()))
}

pub(crate) fn machine_id(node: NodeIdentity<'_>, config: &Config) -> Result<MachineId, Error> {
    if let Some(machine) = node.provider_id.and_then(provided_machine) {
        return machine;
    }
    let name = node.node_id.ok_or_else(|| {
        Error::invalid("the node has no azure:// providerID, and the node plugin has not registered on it")
    })?;
    let group = node.labels.and_then(|labels| labels.get(GROUP_LABEL)).unwrap_or(&config.group.name);
    if !is_name(name) || !is_group(group) {
        return Err(Error::invalid(format!(
            "{name:?} in group {group:?} cannot be an Azure virtual machine"
        )));
    }
    let group = Group { name: group.clone(), ..config.group.clone() };
    let path = match instance_of(name).filter(|_| config.uniform_scale_sets) {
        Some((set, instance)) => VmPath { group, scale_set: Some(set.into()), name: instance.to_string() },
        None => VmPath { group, scale_set: None, name: name.into() },
    };
    Ok(path.id())
}

/// An instance's host name ends in its ID, as six digits in base 36. The leading zeros tell it from a word.
fn instance_of(host: &str) -> Option<(&str, u32)> {
    let (set, digits) = host.split_at_checked(host.len().checked_sub(6)?)?;
    (is_name(set) && digits.starts_with("00")).then_some((set, u32::from_str_radix(digits, 36).ok()?))
}

/// A region's name as Azure's API spells it, from that or its display name.
pub fn region(text: &str) -> Option<String> {
    let name = text.replace(' ', "").to_lowercase();
    (!name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric())).then_some(name)
}

pub fn is_subscription(text: &str) -> bool {
    is_word(text, 64, "-")
}

pub fn is_group(text: &str) -> bool {
    is_word(text, 90, "_-.()")
}

pub fn is_name(text: &str) -> bool {
    is_word(text, LONGEST_NAME, "_-.")
}

fn is_word(text: &str, longest: usize, punctuation: &str) -> bool {
    (1..=longest).contains(&text.chars().count())
        && !text.ends_with('.')
        // IDs are stored in lower case, and must still be read then.
        && text.chars().flat_map(char::to_lowercase).all(|c| c.is_alphanumeric() || punctuation.contains(c))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{config, map, parse};

    const COMPUTE: &str = "/subscriptions/S/resourceGroups/Nodes/providers/Microsoft.Compute";

    fn named(name: &str, config: &Config) -> MachineId {
        machine_id(NodeIdentity { node_id: Some(name), ..Default::default() }, config).unwrap()
    }

    #[test]
    fn every_source_gives_a_machine_the_same_id() {
        let set = "virtualMachineScaleSets/Pool/virtualMachines";
        for (node, provider_id, holder) in [
            ("worker-1", "virtualMachines/Worker-1".to_owned(), "virtualMachines/WORKER-1"),
            ("pool00000a", format!("{set}/10"), &format!("{set}/Pool_10")),
            ("pool_1a2b3c4d", format!("{set}/Pool_1a2b3c4d"), "virtualMachines/Pool_1a2b3c4d"),
            ("pool_12345678", format!("{set}/Pool_12345678"), "virtualMachines/Pool_12345678"),
        ] {
            let provider_id = format!("azure://{COMPUTE}/{provider_id}");
            let identity = NodeIdentity { provider_id: Some(&provider_id), ..Default::default() };
            let id = machine_id(identity, &config()).unwrap();
            assert_eq!(id, named(node, &config()));
            assert_eq!(id, reported_machine(&format!("{COMPUTE}/{holder}")));
        }
    }

    #[test]
    fn the_label_and_the_vm_type_steer_a_bare_name() {
        let labels = map(&[(GROUP_LABEL, "Other")]);
        let node = NodeIdentity { node_id: Some("vm"), labels: Some(&labels), provider_id: None };
        assert!(machine_id(node, &config()).unwrap().as_str().contains("/resourcegroups/other/"));
        let standard = parse(json!({"vmType": "standard"}), &[]).unwrap();
        assert!(named("vm000001", &standard).as_str().ends_with("compute/virtualmachines/vm000001"));
    }

    #[test]
    fn a_handle_cannot_steer_a_url() {
        for rest in ["disks/..", "disks/a?b", "disks/a#b", "disks/a%2f", "disks/a/b", "disks/", "snapshots/a"]
        {
            assert!(DiskPath::parse(&format!("{COMPUTE}/{rest}")).is_err(), "{rest}");
        }
        assert!(DiskPath::parse(&format!("{}/disks/a", COMPUTE.replace("Nodes", ".."))).is_err());
    }
}
