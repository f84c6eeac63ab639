use std::time::Duration;

/// What an operator can choose. Start from [`Settings::default`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// Names this replica in leases and events. A random suffix makes it unique.
    pub replica: String,
    pub lease_namespace: String,
    pub lease_duration: Duration,
    /// Where a sidecar's lease counts, besides `lease_namespace`. Empty means everywhere.
    pub sidecar_namespaces: Vec<String>,
    /// If a vendor's controller acts when Hawser first starts, only `hawser upgrade apply` lets it take over.
    pub await_upgrade: bool,
    /// `None` stands for the UID of the `kube-system` namespace.
    pub cluster_id: Option<String>,
    pub verify_interval: Duration,
    /// The longest pause between retries, and the pause after a failure that retrying is unlikely to mend.
    pub retry_max: Duration,
    /// The percentage of each of a cloud's documented rate limits that may be used. At least 1.
    pub cloud_budget: u32,
    /// Replaces each provider's [`hawser_provider::Policy::read_lag`].
    pub read_lag: Option<Duration>,
    /// Replaces each provider's [`hawser_provider::Policy::attach_deadline`].
    pub attach_deadline: Option<Duration>,
    /// Taints a node out of service once it is not ready and its machine is off or gone.
    pub failover: bool,
    /// Where nodes map their disks themselves: how long one may be not ready before it is fenced and tainted.
    pub fence_after: Option<Duration>,
    /// How many tainted nodes may still have volumes.
    pub failover_max_nodes: usize,
    /// Holds a detach that Kubernetes forces, while the machine may still be writing.
    pub hold_forced_detach: bool,
    /// How long a released disk is kept, unless its class or volume says otherwise.
    pub hold_for: Duration,
    /// The keys of the claim labels that become tags. See [`crate::check_copied_labels`].
    pub copied_labels: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            replica: "hawser".into(),
            lease_namespace: "kube-system".into(),
            lease_duration: Duration::from_secs(15),
            sidecar_namespaces: Vec::new(),
            await_upgrade: false,
            cluster_id: None,
            verify_interval: Duration::from_secs(60),
            retry_max: Duration::from_secs(300),
            cloud_budget: 100,
            read_lag: None,
            attach_deadline: None,
            failover: false,
            fence_after: None,
            failover_max_nodes: 3,
            hold_forced_detach: false,
            hold_for: Duration::ZERO,
            copied_labels: Vec::new(),
        }
    }
}
