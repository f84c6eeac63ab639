//! A claim and its class, turned into a disk to ask for and a PersistentVolume to write.

use std::{collections::BTreeMap, sync::Arc};

use hawser_provider::{
    COPIED_FROM, Description, DiskSpec, Origin, Properties, Provider, Segment, Size, Source, VolumeMode,
};
use serde_json::{Value, json};

use super::{
    in_tree, origin,
    parameters::{Parameters, Role, Tokens},
};
use crate::{
    cache::View,
    names,
    objects::{Claim, Class, Object, SecretRef},
    problem::{ClassKind, Problem},
};

#[derive(Debug)]
pub(crate) struct Order {
    pub(super) claim: Arc<Claim>,
    /// In CSI terms, though with the provisioner that it names.
    pub(super) class: Arc<Class>,
    pub(super) spec: DiskSpec,
    secrets: BTreeMap<Role, SecretRef>,
}

impl Order {
    pub(super) fn new(view: View<'_>, claim: &Arc<Claim>, cluster_id: &str) -> Result<Self, Problem> {
        let class = class_of(view, claim)?;
        let refuse = |cause| bad_class(class, cause);
        let class = match view.provider.in_tree().filter(|in_tree| in_tree.plugin() == class.provisioner) {
            Some(in_tree) => Arc::new(in_tree::class(in_tree, class).map_err(refuse)?),
            None if class.provisioner == view.driver.name => Arc::clone(class),
            None => {
                return Err(refuse(format!(
                    "its provisioner is {}, not {}",
                    class.provisioner, view.driver.name
                )));
            }
        };
        refuse_unsupported(claim, class.provisioner != view.driver.name)?;
        let mutable_parameters = match &*claim.spec.volume_attributes_class_name {
            "" => Properties::new(),
            name => view.attributes_class(name)?.parameters.clone(),
        };

        let (name, mode) = (claim.disk_name(), claim.mode());
        let mut parameters = Parameters::parse(&class.parameters).map_err(refuse)?;
        parameters.for_provider.extend(annotated(view, claim)?);
        let secrets = parameters.secrets(&tokens(claim, name.as_str())).map_err(refuse)?;
        let fs_type = parameters.fs_type.or(view.driver.default_fs_type.map(str::to_owned));
        let spec = DiskSpec {
            name,
            claim: claim.claim_name(),
            cluster_id: cluster_id.into(),
            size: claim.requested_size()?,
            mode,
            access: claim.access()?,
            fs_type: fs_type.filter(|_| mode == VolumeMode::Filesystem),
            parameters: parameters.for_provider,
            mutable_parameters,
            origin: origin::of(view, claim)?,
        };
        Ok(Self { claim: Arc::clone(claim), class, spec, secrets })
    }

    pub(super) fn secret(&self) -> Option<&SecretRef> {
        self.secrets.get(&Role::Provisioner)
    }

    /// For a provider's objection, which may be to either class.
    pub(super) fn refusal(&self, cause: String) -> Problem {
        match &*self.claim.spec.volume_attributes_class_name {
            "" => bad_class(&self.class, cause),
            name => bad_class(&self.class, format!("with VolumeAttributesClass {name:?}, {cause}")),
        }
    }

    /// As the provisioner sidecar would write it, so that the vendor's controller can take it back.
    pub(super) fn volume(&self, provider: &dyn Provider, size: Size, description: Description) -> Value {
        let (claim, class) = (&self.claim.metadata, &self.class);
        let policy = class.reclaim_policy.as_deref().unwrap_or("Delete");
        let finalizers = Vec::from_iter((policy == "Delete").then_some(names::PROVISIONER_FINALIZER));

        let no_secret = SecretRef::default();
        let secret_annotations = [
            (names::DELETION_SECRET, self.secret().or(Some(&no_secret))),
            (names::MODIFY_SECRET, self.secrets.get(&Role::ControllerModify)),
        ];
        let mut annotations = BTreeMap::from([(names::PROVISIONED_BY, class.provisioner.as_str())]);
        for ([name, namespace], secret) in secret_annotations {
            annotations.extend(
                secret
                    .into_iter()
                    .flat_map(|secret| [(name, &*secret.name), (namespace, &*secret.namespace)]),
            );
        }

        let Description { source, mut reachable_from } = description;
        let in_tree = provider.in_tree().filter(|in_tree| in_tree.plugin() == class.provisioner);
        let more = in_tree.map(|in_tree| in_tree.annotations(&source)).unwrap_or_default();
        annotations.extend(more.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        let (field, source, labels) = match in_tree {
            Some(in_tree) => {
                let labels = in_tree::relabel(in_tree, &mut reachable_from);
                (in_tree.field(), in_tree.write(&source, self.spec.fs_type.as_deref()), labels)
            }
            None => ("csi", self.csi_source(source), None),
        };
        let terms: Vec<_> = reachable_from.iter().map(selector_term).collect();
        without_nulls(json!({
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": self.spec.name, "labels": labels, "annotations": annotations, "finalizers": finalizers},
            "spec": {
                "claimRef": {
                    "apiVersion": "v1",
                    "kind": "PersistentVolumeClaim",
                    "namespace": claim.namespace,
                    "name": claim.name,
                    "uid": claim.uid,
                },
                "storageClassName": class.metadata.name,
                "volumeAttributesClassName": Some(&self.claim.spec.volume_attributes_class_name).filter(|name| !name.is_empty()),
                "persistentVolumeReclaimPolicy": policy,
                "mountOptions": class.mount_options,
                "accessModes": self.claim.spec.access_modes,
                "volumeMode": self.claim.spec.volume_mode,
                "capacity": {"storage": size.to_string()},
                "nodeAffinity": (!terms.is_empty()).then(|| json!({"required": {"nodeSelectorTerms": terms}})),
                field: source,
            },
        }))
    }

    fn csi_source(&self, mut source: Source) -> Value {
        source.attributes.extend(self.spec.origin.as_ref().map(|origin| match origin {
            Origin::Snapshot { id, .. } => (COPIED_FROM.into(), id.to_string()),
            Origin::Disk { id, .. } => (COPIED_FROM.into(), id.to_string()),
        }));
        json!({
            "driver": self.class.provisioner,
            "volumeHandle": source.handle,
            "volumeAttributes": source.attributes,
            "readOnly": source.read_only.then_some(true),
            "fsType": self.spec.fs_type,
            "controllerPublishSecretRef": self.secrets.get(&Role::ControllerPublish),
            "controllerExpandSecretRef": self.secrets.get(&Role::ControllerExpand),
            "nodeStageSecretRef": self.secrets.get(&Role::NodeStage),
            "nodePublishSecretRef": self.secrets.get(&Role::NodePublish),
            "nodeExpandSecretRef": self.secrets.get(&Role::NodeExpand),
        })
    }
}

/// For clean-up, which needs the account and nothing else from the class.
pub(super) fn provisioner_secret(view: View<'_>, claim: &Claim) -> Result<Option<SecretRef>, Problem> {
    if !view.driver.takes_secrets {
        return Ok(None);
    }
    let (class, name) = (class_of(view, claim)?, claim.disk_name());
    Parameters::parse(&class.parameters)
        .and_then(|parameters| parameters.secret(Role::Provisioner, &tokens(claim, name.as_str())))
        .map_err(|cause| bad_class(class, cause))
}

/// What the provider wants to know of the claim's annotations. The cache holds only the start of a long one.
fn annotated(view: View<'_>, claim: &Claim) -> Result<Properties, Problem> {
    let present = view
        .provider
        .claim_annotations()
        .iter()
        .filter_map(|&key| Some((key, claim.metadata.annotation(key)?)));
    let whole = |(key, value): (&str, &str)| match value.len() {
        ..=names::LONGEST_NAME => Ok((key.into(), value.into())),
        _ => Err(Problem::Malformed(format!("annotation {key} is over {} bytes", names::LONGEST_NAME))),
    };
    present.map(whole).collect()
}

fn bad_class(class: &Class, cause: String) -> Problem {
    ClassKind::Storage.refusal(class.name(), cause)
}

fn class_of<'a>(view: View<'a>, claim: &Claim) -> Result<&'a Arc<Class>, Problem> {
    let name = claim.class_name();
    let class = view.cache.classes.named(name).ok_or_else(|| ClassKind::Storage.missing(name))?;
    class.check_readable().map(|()| class)
}

fn tokens<'a>(claim: &'a Claim, volume: &'a str) -> Tokens<'a> {
    let meta = &claim.metadata;
    Tokens { volume, namespace: &meta.namespace, claim: &meta.name, annotations: &meta.annotations }
}

/// Going on without any of these would hand the user a disk that is not what they asked for.
fn refuse_unsupported(claim: &Claim, is_in_tree: bool) -> Result<(), Problem> {
    let feature = match (claim.source()?, &claim.spec) {
        (_, spec) if spec.selector.is_some() => "spec.selector on a claim that needs a new disk",
        // An in-tree volume has no place for the mark that keeps a copy from being formatted.
        (Some(_), _) if is_in_tree => "a data source with an in-tree class. Use a class of the CSI driver",
        (_, spec) if is_in_tree && !spec.volume_attributes_class_name.is_empty() => {
            "a VolumeAttributesClass with an in-tree class. Use a class of the CSI driver"
        }
        _ => return Ok(()),
    };
    Err(Problem::Unsupported(feature.into()))
}

fn selector_term(place: &Segment) -> Value {
    let expressions =
        place.iter().map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
    json!({"matchExpressions": Vec::from_iter(expressions)})
}

fn without_nulls(value: Value) -> Value {
    let Value::Object(fields) = value else { return value };
    fields
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| (key, without_nulls(value)))
        .collect()
}
