//! What a release is made of.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use hawser_local_cluster::clean_command;

use crate::helm::{Helm, deploy_dir, output_of};

#[tokio::test]
async fn the_archive_and_the_chart_match_their_checksums_and_the_binarys_version() -> Result<()> {
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    let (helm, dir) = (Helm::offline().await?, tempfile::tempdir()?);
    // The debug build would take long to compress.
    let pack = |version: &str| {
        let binary = dir.path().join(version);
        fs::write(&binary, format!("#!/bin/sh\necho hawser {version}\n"))?;
        fs::set_permissions(&binary, fs::Permissions::from_mode(0o755))?;
        let mut dist = clean_command(deploy_dir().join("dist.sh"));
        output_of(dist.arg(binary).arg(dir.path()).env("HELM", &helm.program).env("HOME", dir.path()))
    };
    assert!(format!("{:#}", pack("9.9.9").unwrap_err()).contains("the chart's version is not"));
    assert_eq!(pack(VERSION)?.lines().count(), 2);

    let script = "sha256sum --check --quiet SHA256SUMS && tar -xf hawser-*.tar.gz && hawser-*/kubectl-hawser && tar -tf hawser-*.tgz";
    let listing = output_of(clean_command("sh").args(["-c", script]).current_dir(dir.path()))?;
    assert!(
        listing.starts_with(&format!("hawser {VERSION}\n")) && listing.contains("hawser/drivers.yaml"),
        "{listing}"
    );
    Ok(())
}

#[test]
fn the_images_build_is_sent_every_member_of_the_workspace() -> Result<()> {
    let manifest = fs::read_to_string(deploy_dir().join("../Cargo.toml"))?;
    let sent = fs::read_to_string(deploy_dir().join("Containerfile.dockerignore"))?;
    let members =
        manifest.lines().find(|line| line.starts_with("members")).unwrap().split('"').skip(1).step_by(2);
    let unsent = members.filter(|member| !sent.contains(&format!("\n!{}\n", member.trim_end_matches("/*"))));
    assert_eq!(Vec::from_iter(unsent), [""; 0]);
    Ok(())
}
