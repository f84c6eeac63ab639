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
        }
    }
}
