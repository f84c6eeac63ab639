//! A Ceph cluster, as the programs `rbd`, `rados` and `ceph` show it.
//!
//! A request is an [`Invocation`] in JSON, posted to any path, and the reply is its [`Output`]. The program
//! `hawser-mock-ceph` sends one for whichever of the three it is called as. Images hold no data.

mod command;
mod controls;
mod front;
mod images;
mod model;
mod monitors;
mod objects;
mod program;
mod render;

use serde::{Deserialize, Serialize};

use self::front::Front;
pub use self::front::{Config, KEY, USER};
pub use self::model::{Image, Lock, Mirror, Place, Snapshot};
pub use self::program::Program;
use crate::simulator::Simulator;

/// One cluster. Clones share it.
pub type Ceph = Simulator<Front>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invocation {
    pub program: String,
    pub args: Vec<String>,
    /// The contents of the file that `--keyfile` names.
    pub key: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}
