//! A real Kubernetes control plane on loopback, with simulated kubelets. Linux only.
//! [`rig`] adds a simulated cloud and the real `hawser`, and [`pods`] real kubelets.
//!
//! ```no_run
//! use hawser_local_cluster::{ControlPlane, Kubelets, Machine, Options, Programs};
//!
//! # async fn example() -> anyhow::Result<()> {
//! let programs = Programs::ensure(|step| eprintln!("{step}")).await?;
//! let cluster = ControlPlane::start(&programs, Options::default()).await?;
//! let kubelets = Kubelets::start(cluster.client());
//! kubelets.add_node(&Machine::new("node-a")).await?;
//! # Ok(())
//! # }
//! ```

mod control_plane;
mod kubelet;
mod objects;
pub mod pods;
mod process;
mod programs;
pub mod rig;
mod snapshots;
mod wait;

pub use control_plane::{Binder, ControlPlane, Options};
pub use kubelet::{Kubelets, Machine, NodePlugin};
pub use objects::{create_csi_driver, events_of};
pub use process::{Process, Signal, clean_command};
pub use programs::{Programs, Tool, cache_home};
pub use snapshots::{SnapshotController, SnapshotKind, install_snapshot_crds};
pub use wait::{PATIENCE, wait_for, wait_for_object, wait_until_gone, wait_within};
