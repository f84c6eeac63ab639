//! Kubelet's side of the plugin.

mod authority;
mod change;
mod csi;
mod registrar;
mod requests;
mod socket;

pub(crate) use change::Steps;
pub(crate) use csi::Csi;
pub(crate) use registrar::{Registrar, Verdict};
pub(crate) use socket::Socket;
