//! The operator's read-only view.

use std::{sync::Arc, time::Duration};

use hawser_controller::inspect::{Audit, Inspector, Served};
use hawser_provider::Outline;

use super::{Cloud, World};

const USER: &str = "operator";

impl<C: Cloud> World<C> {
    pub(crate) async fn inspector(&self, outline: Outline) -> Inspector {
        let served = Served { outline, provider: Ok((self.setup.providers)().remove(0)) };
        let cluster_id = self.setup.settings.cluster_id.clone();
        Inspector::open(self.api.client(USER), cluster_id, vec![served], Arc::new(|_| ())).await.unwrap()
    }

    /// Asserts that it changed nothing, so no controller may be at work.
    pub(crate) async fn audit(&self, outline: Outline) -> Audit {
        let changes = self.changes();
        let audit = self.inspector(outline).await.audit(Duration::from_secs(600)).await.unwrap();
        assert_eq!(self.changes(), changes);
        assert!(self.api.journal().iter().all(|entry| entry.request.user != USER));
        audit
    }
}
