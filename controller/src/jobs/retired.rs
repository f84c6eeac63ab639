//! Volumes and claims of a built-in plugin that Kubernetes translates to no driver. Each is warned once a term.
//!
//! They are not queued as work, because an older Kubernetes may still be serving them.

use std::{collections::BTreeSet, sync::Arc};

use hawser_provider::RetiredPlugin;
use parking_lot::Mutex;

use super::Context;
use crate::{
    cache::{Changed, View},
    objects::{Claim, Object, PersistentVolume, Text},
    report::Reason,
};

pub(super) struct Retired {
    cx: Arc<Context>,
    plugin: RetiredPlugin,
    /// By UID.
    warned: Mutex<BTreeSet<Text>>,
}

impl Retired {
    pub(super) fn of(cx: &Arc<Context>) -> Option<Self> {
        Some(Self { plugin: cx.provider.retired_plugin()?, cx: Arc::clone(cx), warned: Mutex::default() })
    }

    pub(super) fn survey(&self) {
        self.cx.look(|view| {
            view.volumes.values().for_each(|pv| self.check_volume(pv));
            view.claims.values().for_each(|claim| self.check_claim(view, claim));
        });
    }

    pub(super) fn hear(&self, changed: &Changed) {
        self.cx.look(|view| match changed {
            Changed::Volume(pv) => self.check_volume(pv),
            Changed::Claim(claim) => self.check_claim(view, claim),
            Changed::Class(class) => {
                let claims = view.unbound_by_class.get(class.name()).filter_map(|key| view.claims.get(key));
                claims.for_each(|claim| self.check_claim(view, claim));
            }
            _ => {}
        });
    }

    fn check_volume(&self, pv: &PersistentVolume) {
        if pv.is_of(self.plugin) {
            self.warn(pv, "this volume");
        }
    }

    fn check_claim(&self, view: View<'_>, claim: &Claim) {
        let class = view.classes.named(claim.class_name());
        if claim.is_unbound() && class.is_some_and(|class| class.provisioner == self.plugin.plugin) {
            self.warn(claim, "this claim's class");
        }
    }

    fn warn(&self, object: &impl Object, what: &str) {
        let RetiredPlugin { plugin, advice, .. } = self.plugin;
        if self.warned.lock().insert(object.meta().uid.clone()) {
            let message = format!(
                "Hawser does not serve {what}, since Kubernetes translates {plugin} to no CSI driver. {}",
                advice.trim_end_matches('.')
            );
            self.cx.report.note(&object.subject(), Reason::InTreeVolumeRefused, &message);
        }
    }
}
