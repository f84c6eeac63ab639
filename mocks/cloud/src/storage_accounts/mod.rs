//! Azure Resource Manager's storage accounts, with their file shares and the snapshots of those.
//!
//! Sign-in, errors, paging, faults and the [`Config`] are those of [`crate::arm`]. Of its delays, `create` is how long
//! an account takes to make, and `delete` how long a deleted share's name cannot be used.

mod accounts;
mod controls;
mod front;
mod model;
mod program;
mod shares;

use self::front::Front;
pub use self::model::{Account, Share};
pub use self::program::Program;
pub use crate::arm::{Config, Delays, Error};
use crate::simulator::Simulator;

/// One subscription, and its tenant's token endpoint. Clones share it.
pub type StorageAccounts = Simulator<Front>;
