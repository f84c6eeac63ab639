//! The node's side: images mapped by the kernel, in ceph-csi's staging layout.

mod devices;
mod mapper;
mod stash;

use std::path::PathBuf;

use hawser_provider::{Enrolment, Error, Layout, NodeFacts, NodeRules, Properties, Reach};
use hawser_provider_common::ConfigError;

use crate::{Options, ceph::Ceph, class, topology};

pub struct RbdNode {
    ceph: Ceph,
    driver: &'static str,
    domain_labels: Vec<String>,
    sysfs: PathBuf,
}

impl RbdNode {
    pub fn new(options: Options) -> Result<Self, ConfigError> {
        let (driver, domain_labels) = (options.driver_name()?, options.domain_labels.clone());
        Ok(Self { ceph: Ceph::new(options)?, driver, domain_labels, sysfs: "/sys".into() })
    }

    #[must_use]
    pub fn with_sysfs(self, sysfs: PathBuf) -> Self {
        Self { sysfs, ..self }
    }
}

impl NodeRules for RbdNode {
    fn driver(&self) -> &'static str {
        self.driver
    }

    fn startup_taints(&self) -> &'static [&'static str] {
        &[]
    }

    fn reach(&self) -> Reach<'_> {
        Reach::Mapped(self)
    }

    fn enrol(&self, node: NodeFacts<'_>) -> Result<Enrolment, Error> {
        let topology = topology::of_node(self.driver, &self.domain_labels, node.labels)?;
        Ok(Enrolment { node_id: node.name.into(), topology, machine: None, volume_limit: 0 })
    }

    fn layout(&self, attributes: &Properties) -> Result<Layout, Error> {
        class::refuse_unsupported(attributes)?;
        if attributes.get("mkfsOptions").is_some_and(|options| !options.is_empty()) {
            return Err(Error::invalid("mkfsOptions is not supported").advise("Use ceph-csi's node plugin"));
        }
        Ok(Layout::default())
    }
}
