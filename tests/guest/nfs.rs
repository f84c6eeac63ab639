//! NFS 4.1, against the guest's own kernel.

use hawser_local_cluster::wait_for;
use hawser_node::wire::csi::volume_capability::access_mode::Mode;

use crate::kubelet::{Volume, map, mounted};
use crate::machine::Guest;

const SHARE: &str = "/run/exports/account/data";

pub(crate) async fn run(guest: &Guest) {
    guest.sh(&format!(
        "mkdir -p {SHARE}/old; touch /var/lib/nfs/etab /var/lib/nfs/rmtab {SHARE}/old/file
        mount -t nfsd nfsd /proc/fs/nfsd
        exportfs -i -o rw,fsid=0,insecure,no_root_squash,no_subtree_check 127.0.0.1:/run/exports
        setsid rpc.mountd --foreground --no-nfs-version 3 >/run/mountd.log 2>&1 &
        rpc.nfsd --no-nfs-version 3 --grace-time 10 2"
    ));
    let volume = Volume {
        guest,
        plugin: guest.plugin(7002, "--provider azure-files").await,
        name: "nfs",
        handle: "group#account#data###team".into(),
        attributes: map(&[("protocol", "nfs"), ("server", "nfs.test"), ("mountPermissions", "0750")]),
        secrets: map(&[]),
        access: mounted("2000"),
        mode: Mode::MultiNodeMultiWriter,
    };

    let absent = Volume { handle: "group#account#absent###team".into(), ..volume.clone() };
    assert!(absent.stage().await.unwrap_err().message().contains("no such share"));
    absent.assert_gone();

    let target = volume.bring_up().await;
    assert!(guest.sh(&format!("findmnt -n -o OPTIONS {target}")).contains("vers=4.1"));
    guest.sh(&format!(
        "setpriv --reuid 1000 --regid 2000 --clear-groups tee -a {target}/old/file <<E\nwritten\nE"
    ));
    assert_eq!(
        guest.sh(&format!("cd {SHARE}; cat old/file; stat -c %g:%a . old/file")),
        "written\n2000:2770\n2000:664"
    );
    assert!(volume.stats().await.usage[0].total > 0);

    // The mount turns stale when its share is made anew.
    guest.sh(&format!("rm -r {SHARE}"));
    assert!(volume.publish().await.unwrap_err().message().contains("no such share"));
    guest.sh(&format!(
        "grep -q ' {} ' /proc/self/mountinfo; mkdir {SHARE}; touch {SHARE}/new",
        volume.staging()
    ));
    // The kernel remembers for a while that the share was missing.
    wait_for("a new mount", async || Ok(volume.publish().await?)).await.unwrap();
    assert_eq!(guest.sh(&format!("ls {target}")), "new");

    // A hard mount waits for its server for ever.
    guest.sh("rpc.nfsd 0");
    assert!(volume.stats().await.volume_condition.unwrap().message.contains("does not answer"));
    assert!(volume.publish().await.unwrap_err().message().contains("does not answer"));
    volume.take_down().await;
    assert!(volume.stage().await.unwrap_err().message().contains("cannot reach nfs.test on port 2049"));
}
