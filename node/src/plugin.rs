//! The plugin's life: read the Node, serve the sockets for as long as they are ours, and stop cleanly.

use std::{convert::Infallible, io, path::PathBuf, sync::Arc, time::Duration};

use hawser_provider::NodeRules;
use tokio::{sync::watch, time::sleep};
use tonic::service::Routes;

use crate::{
    Settings,
    grpc::{Csi, Registrar, Socket, Steps, Verdict},
    own_node::OwnNode,
    shares::Shares,
    volumes::Volumes,
    wire::{
        csi::{identity_server::IdentityServer, node_server::NodeServer},
        registration::registration_server::RegistrationServer,
    },
};

/// Some kubelets ask a socket only once, so after a refusal they get a new one.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    #[error("cannot read Node {name}: {cause}")]
    Node { name: String, cause: String },
    #[error("{} is not {what}", .path.display())]
    Folder { path: PathBuf, what: &'static str },
    #[error("cannot listen on {}: {cause}", .path.display())]
    Socket { path: PathBuf, cause: io::Error },
}

pub struct Plugin {
    driver: &'static str,
    settings: Settings,
    node: Arc<OwnNode>,
    csi: Arc<Csi>,
    verdict: watch::Sender<Verdict>,
}

/// Whether kubelet has accepted the plugin.
#[derive(Clone)]
pub struct Readiness(watch::Receiver<Verdict>);

impl Readiness {
    pub fn is_ready(&self) -> bool {
        *self.0.borrow() == Verdict::Accepted
    }
}

impl Plugin {
    pub fn new(client: kube::Client, rules: Arc<dyn NodeRules>, settings: Settings) -> Self {
        let node = Arc::new(OwnNode::new(client.clone(), Arc::clone(&rules), settings.clone()));
        let volumes = Volumes::new(Arc::clone(&rules), &settings);
        let driver = rules.driver();
        let csi =
            Arc::new(Csi::new(Arc::clone(&node), Steps { rules, volumes, shares: Shares::new(client) }));
        Self { driver, settings, node, csi, verdict: watch::Sender::new(Verdict::Awaited) }
    }

    pub fn readiness(&self) -> Readiness {
        Readiness(self.verdict.subscribe())
    }

    /// Mounts stay as they are when it returns.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<(), StartError> {
        self.check_folders()?;
        // The sockets stay until the jobs have ended, which keeps the next plugin waiting.
        let stopped = async {
            shutdown.await;
            tracing::info!("stopping once the running jobs have ended");
            self.csi.drain().await;
        };
        tokio::select! {
            Err(error) = self.serve() => Err(error),
            () = stopped => Ok(()),
        }
    }

    fn check_folders(&self) -> Result<(), StartError> {
        let Settings { kubelet_dir, dev_dir, sys_dir, .. } = &self.settings;
        let expected = [
            (kubelet_dir, "plugins_registry", "kubelet's folder: it has no plugins_registry"),
            (sys_dir, "dev/block", "sysfs: it has no dev/block"),
            (dev_dir, "", "a folder"),
        ];
        match expected.into_iter().find(|(path, child, _)| !path.join(child).is_dir()) {
            Some((path, _, what)) => Err(StartError::Folder { path: path.clone(), what }),
            None => Ok(()),
        }
    }

    async fn serve(&self) -> Result<Infallible, StartError> {
        self.node.enrol().await?;
        let endpoint = self.settings.plugin_dir(self.driver).join("csi.sock");
        let registry =
            self.settings.kubelet_dir.join("plugins_registry").join(format!("{}-reg.sock", self.driver));
        loop {
            Socket::vacancy(&[&endpoint, &registry]).await;
            let services = Routes::new(IdentityServer::from_arc(Arc::clone(&self.csi)))
                .add_service(NodeServer::from_arc(Arc::clone(&self.csi)));
            let registrar =
                Registrar { driver: self.driver, endpoint: endpoint.clone(), verdict: self.verdict.clone() };
            // In this order: kubelet calls the first as soon as it sees the second.
            let csi = Socket::bind(&endpoint)?;
            let registration = Socket::bind(&registry)?;
            tracing::info!(socket = %endpoint.display(), "waiting for kubelet");
            tokio::select! {
                () = csi.serve(services) => {}
                () = registration.serve(Routes::new(RegistrationServer::new(registrar))) => {}
                () = self.follow_verdicts() => {}
            }
            self.verdict.send_replace(Verdict::Awaited);
        }
    }

    /// Returns when it is time to register anew.
    async fn follow_verdicts(&self) {
        let mut verdicts = self.verdict.subscribe();
        loop {
            let verdict = *verdicts.borrow_and_update();
            let act = async {
                match verdict {
                    Verdict::Refused => return sleep(PAUSE_AFTER_REFUSAL).await,
                    Verdict::Accepted => self.node.lift_taints().await,
                    Verdict::Awaited => {}
                }
                std::future::pending().await
            };
            tokio::select! {
                () = act => return,
                _ = verdicts.changed() => {}
            }
        }
    }
}
