//! SOAP's envelopes and faults, and the schema's order of elements.

use std::collections::BTreeMap;
use std::fmt::Display;

use quick_xml::escape::escape;

pub(super) type Result<T> = std::result::Result<T, Error>;

/// A method fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind}: {message}")]
pub struct Error {
    pub kind: String,
    pub message: String,
    /// The fault's own fields, in XML.
    pub(super) fields: String,
}

impl Error {
    pub(super) fn new(kind: &str, message: impl Into<String>) -> Self {
        Self { kind: kind.into(), message: message.into(), fields: String::new() }
    }

    pub(super) fn with(self, fields: String) -> Self {
        Self { fields, ..self }
    }

    pub(super) fn not_found(what: &str) -> Self {
        Self::new("NotFound", format!("The object or item referred to could not be found: {what}"))
    }

    pub(super) fn no_object(kind: &str, id: &str) -> Self {
        let message = "The object has already been deleted or has not been completely created";
        Self::new("ManagedObjectNotFound", message).with(reference("obj", kind, id))
    }

    pub(super) fn invalid(property: &str) -> Self {
        Self::new("InvalidArgument", format!("A specified parameter was not correct: {property}"))
    }

    pub(super) fn denied(privilege: &str) -> Self {
        Self::new("NoPermission", "Permission to perform this operation was denied.")
            .with(text("privilegeId", privilege))
    }

    /// The contents of a `LocalizedMethodFault`.
    pub(super) fn localized(&self) -> String {
        typed("fault", &self.kind, &self.fields) + &text("localizedMessage", &self.message)
    }

    pub(super) fn envelope(&self) -> String {
        let Self { kind, message, fields } = self;
        let detail = format!(r#"<{kind}Fault xmlns="urn:vim25" xsi:type="{kind}">{fields}</{kind}Fault>"#);
        let fault =
            text("faultcode", "ServerFaultCode") + &text("faultstring", message) + &nest("detail", detail);
        envelope(&nest("soapenv:Fault", fault))
    }
}

pub(super) fn envelope(body: &str) -> String {
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<soapenv:Envelope \
         xmlns:soapenv=\"http://schemas.xmlsoap.org/soap/envelope/\" xmlns:xsd=\"http://www.w3.org/2001/XMLSchema\" \
         xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\">\n<soapenv:Body>\n{body}\n</soapenv:Body>\n</soapenv:Envelope>"
    )
}

pub(super) fn nest(name: &str, xml: impl Display) -> String {
    format!("<{name}>{xml}</{name}>")
}

pub(super) fn text(name: &str, value: impl Display) -> String {
    nest(name, escape(value.to_string()))
}

pub(super) fn typed(name: &str, kind: &str, xml: impl Display) -> String {
    format!(r#"<{name} xsi:type="{kind}">{xml}</{name}>"#)
}

pub(super) fn reference(name: &str, kind: &str, id: &str) -> String {
    format!(r#"<{name} type="{}">{}</{name}>"#, escape(kind), escape(id))
}

pub(super) fn id(name: &str, id: &str) -> String {
    nest(name, text("id", id))
}

/// The children of each element that has several. A real vCenter refuses any other, or any out of order.
const SCHEMA: &[(&str, &str)] = &[
    ("Login", "_this userName password locale"),
    ("CreateContainerView", "_this container type recursive"),
    ("RetrievePropertiesEx", "_this specSet options"),
    ("specSet", "propSet objectSet reportMissingObjectsInResults"),
    ("propSet", "type all pathSet"),
    ("objectSet", "obj skip selectSet"),
    ("selectSet", "name type path skip selectSet"),
    ("HasPrivilegeOnEntities", "_this entity sessionId privId"),
    ("RetrieveVStorageObject", "_this id datastore"),
    ("RetrieveSnapshotInfo", "_this id datastore"),
    ("SetVStorageObjectControlFlags", "_this id datastore controlFlags"),
    ("RegisterDisk", "_this path name"),
    ("QueryVirtualDiskUuid", "_this name datacenter"),
    ("CnsDeleteVolume", "_this volumeIds deleteDisk"),
    (
        "createSpecs",
        "name volumeType datastores metadata backingObjectDetails profile createSpec volumeSource",
    ),
    ("metadata", "containerCluster entityMetadata containerClusterArray"),
    ("containerCluster", CLUSTER),
    ("containerClusterArray", CLUSTER),
    ("entityMetadata", "entityName labels delete clusterId entityType namespace referredEntity"),
    ("backingObjectDetails", "capacityInMb backingDiskId"),
    ("volumeSource", "volumeId snapshotId"),
    ("attachSpecs", "volumeId vm"),
    ("detachSpecs", "volumeId vm"),
    ("extendSpecs", "volumeId capacityInMb"),
    ("snapshotSpecs", "volumeId description"),
    ("snapshotDeleteSpecs", "volumeId snapshotId"),
    ("filter", "volumeIds names containerClusterIds cursor"),
    ("CnsQuerySnapshots", "_this snapshotQueryFilter"),
    ("snapshotQueryFilter", "cursor"),
    ("cursor", "offset limit totalRecords"),
    ("PbmCheckRequirements", "_this hubsToSearch placementSubjectRef placementSubjectRequirement"),
    ("hubsToSearch", "hubType hubId"),
    ("PbmQueryProfile", "_this resourceType profileCategory"),
];
const CLUSTER: &str = "clusterType clusterId vSphereUser clusterFlavor clusterDistribution";

/// A request's element.
#[derive(Clone, Debug, Default)]
pub(super) struct Node {
    pub(super) name: String,
    /// Its `type`, or else its `xsi:type`.
    pub(super) kind: String,
    pub(super) text: String,
    pub(super) children: Vec<Node>,
}

impl Node {
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        Some(Self::of(roxmltree::Document::parse(str::from_utf8(bytes).ok()?).ok()?.root_element()))
    }

    fn of(node: roxmltree::Node<'_, '_>) -> Self {
        let kind =
            node.attributes().filter(|one| one.name() == "type").min_by_key(|one| one.namespace().is_some());
        Self {
            name: node.tag_name().name().into(),
            kind: kind.map_or("", |kind| kind.value()).into(),
            text: node.text().unwrap_or_default().into(),
            children: node.children().filter(roxmltree::Node::is_element).map(Self::of).collect(),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        if let Some((_, order)) = SCHEMA.iter().find(|(name, _)| *name == self.name) {
            let mut rest = order.split(' ').peekable();
            for child in &self.children {
                while rest.next_if(|name| *name != child.name).is_some() {}
                if rest.peek().is_none() {
                    let message = format!("Unexpected element tag \"{}\" seen in {}", child.name, self.name);
                    return Err(Error::new("InvalidRequest", message));
                }
            }
        }
        self.children.iter().try_for_each(Self::check)
    }

    pub(super) fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    pub(super) fn at(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, |node, name| node.children.iter().find(|child| child.name == name))
    }

    pub(super) fn get(&self, path: &str) -> Option<&str> {
        self.at(path).map(|node| node.text.as_str())
    }

    pub(super) fn need(&self, path: &str) -> Result<&str> {
        self.get(path)
            .ok_or_else(|| Error::new("InvalidRequest", format!("Required parameter {path} is missing")))
    }

    pub(super) fn number(&self, path: &str) -> Result<u64> {
        self.need(path)?.parse().map_err(|_| Error::invalid(path))
    }

    /// For the log and for faults, under names such as `attachSpecs.volumeId.id`.
    pub(super) fn flatten(&self, prefix: &str, params: &mut BTreeMap<String, String>) {
        for child in self.children.iter().filter(|child| !matches!(&*child.name, "_this" | "password")) {
            let name = format!("{prefix}{}", child.name);
            if child.children.is_empty() {
                params.insert(name, child.text.clone());
            } else {
                child.flatten(&format!("{name}."), params);
            }
        }
    }
}
