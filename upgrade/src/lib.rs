//! Takes a driver over from a vendor's controller, and hands it back.
//!
//! A [`Plan`] only reads. A [`Procedure`] is a list of steps that is chosen from what the cluster shows, so one that
//! was interrupted is simply made again. Nothing here names a cloud: each comes as a [`Vendor`].

mod api;
mod controller;
mod manager;
mod plan;
mod procedure;
mod record;
mod values;
mod vendor;
mod workload;

pub use self::{
    controller::VendorController,
    manager::Manager,
    plan::Plan,
    procedure::{CanaryOptions, Ending, Outcome, Patience, Procedure, StepReport, StepState},
    values::Values,
    vendor::{Form, Setting, Vendor},
    workload::{Workload, Workloads},
};
