//! Runs a simulated cloud until it is interrupted.

use std::process::ExitCode;

use clap::Parser;
use hawser_mock_cloud::{arm, ceph, ec2, gce, openstack, storage_accounts, vcenter};

/// Simulated clouds over HTTP. Prints its URL, then serves until interrupted.
#[derive(Parser)]
#[command(version)]
enum Cloud {
    /// Amazon EC2, as far as EBS volumes need it.
    Ec2(ec2::Program),
    /// Azure Resource Manager, as far as managed disks need it.
    Arm(arm::Program),
    /// Ceph, as far as RBD volumes need it. `hawser-mock-ceph` is its client.
    Ceph(ceph::Program),
    /// Google Compute Engine, as far as Persistent Disk and Hyperdisk need it.
    Gce(gce::Program),
    /// OpenStack's Keystone, Nova and Cinder, as far as volumes need them.
    Openstack(openstack::Program),
    /// Azure Resource Manager, as far as file shares need it.
    StorageAccounts(storage_accounts::Program),
    /// VMware vCenter, as far as CNS block volumes need it.
    Vcenter(vcenter::Program),
}

#[tokio::main]
async fn main() -> ExitCode {
    let result = match Cloud::parse() {
        Cloud::Ec2(args) => args.run().await,
        Cloud::Arm(args) => args.run().await,
        Cloud::Ceph(args) => args.run().await,
        Cloud::Gce(args) => args.run().await,
        Cloud::Openstack(args) => args.run().await,
        Cloud::StorageAccounts(args) => args.run().await,
        Cloud::Vcenter(args) => args.run().await,
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
