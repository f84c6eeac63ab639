//! SMB, against Samba outside the guest.

use std::fs;
use std::net::TcpStream;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hawser_local_cluster::{Process, clean_command};
use hawser_mock_apiserver::Kind;
use hawser_node::wire::csi::volume_capability::access_mode::Mode;
use serde_json::json;

use crate::kubelet::{Volume, map, mounted};
use crate::machine::Guest;
use crate::on_host;

const PORT: u16 = 7001;
/// The guest knows it as `smb.test`.
const SERVER: &str = "10.77.0.3";
const KEY: &str = ",dummy,,key,ro,";

pub(crate) async fn run(guest: &Guest) {
    let _samba = samba(guest).await;
    let key = |key| map(&[("azurestorageaccountname", "account"), ("azurestorageaccountkey", key)]);
    let volume = Volume {
        guest,
        plugin: guest.plugin(PORT, "--provider azure-files").await,
        name: "smb",
        handle: "group#account#data###team".into(),
        attributes: map(&[("server", "smb.test")]),
        secrets: map(&[]),
        access: mounted("2000"),
        mode: Mode::MultiNodeMultiWriter,
    };

    let wrong = Volume { secrets: key("another dummy key"), ..volume.clone() };
    assert!(wrong.stage().await.unwrap_err().message().contains("key is wrong"));
    wrong.publish().await.unwrap_err();
    wrong.assert_gone();
    let absent = Volume { handle: "group#account#absent###team".into(), secrets: key(KEY), ..volume.clone() };
    assert!(absent.stage().await.unwrap_err().message().contains("no such share"));

    let data: serde_json::Map<_, _> =
        key(KEY).into_iter().map(|(name, value)| (name, STANDARD.encode(value).into())).collect();
    let metadata = json!({"name": "azure-storage-account-account-secret", "namespace": "team"});
    guest.api.create(Kind::Namespace, json!({"metadata": {"name": "team"}})).unwrap();
    guest.api.create(Kind::Secret, json!({"metadata": metadata, "data": data})).unwrap();
    let target = volume.bring_up().await;
    assert_eq!(
        guest.sh(&format!("cd {target}; printf written >file; sync file; stat -c %g:%a file")),
        "2000:777"
    );
    assert_eq!(fs::read_to_string(guest.scratch.join("samba/data/file")).unwrap(), "written");
    assert!(volume.stats().await.usage[0].total > 0);

    // As after a reboot.
    guest.sh(&format!("umount {target} {}", volume.staging()));
    volume.publish().await.unwrap();
    assert_eq!(guest.sh(&format!("cat {target}/file")), "written");

    // A pod's inline `azureFile`, as Kubernetes translates it, but for the server.
    let inline = Volume {
        name: "inline",
        handle: "#account#data#inline#team".into(),
        attributes: map(&[("sharename", "data"), ("server", "smb.test")]),
        secrets: key(KEY),
        mode: Mode::MultiNodeReaderOnly,
        ..volume.clone()
    };
    assert_eq!(guest.sh(&format!("cd {}; cat file; ! touch new 2>&-", inline.bring_up().await)), "written");
    inline.take_down().await;

    on_host(&format!("ip address del {SERVER}/32 dev tap0"));
    assert!(volume.stats().await.volume_condition.unwrap().abnormal);
    volume.take_down().await;
    assert!(!guest.sh(&format!("cat /run/{PORT}.log; dmesg")).contains("dummy"));
}

async fn samba(guest: &Guest) -> Process {
    let dir = guest.scratch.join("samba");
    let (config, at) = (dir.join("smb.conf"), dir.display());
    let folders = [
        "private dir",
        "lock directory",
        "state directory",
        "cache directory",
        "pid directory",
        "ncalrpc dir",
    ]
    .map(|setting| format!("{setting} = {at}/state\n"))
    .concat();
    on_host(&format!("mkdir -p {at}/state {at}/data; echo 'root = account' >{at}/users"));
    let settings = format!(
        "[global]
        {folders}
        log file = {at}/log
        username map = {at}/users
        server min protocol = SMB3
        smb ports = 445
        load printers = no
        [data]
        path = {at}/data
        read only = no"
    );
    fs::write(&config, settings).unwrap();
    on_host(&format!(
        "ip address add {SERVER}/32 dev tap0; printf '%s\\n' '{KEY}' '{KEY}' | smbpasswd -c {at}/smb.conf -s -a root"
    ));
    let mut smbd = clean_command("smbd");
    smbd.args(["--foreground", "--no-process-group", "--debug-stdout", "--configfile"]).arg(config);
    let mut smbd = Process::spawn(smbd, dir.join("smbd.log")).unwrap();
    smbd.wait_for("Samba", async |_| Ok(TcpStream::connect((SERVER, 445))?)).await.unwrap();
    smbd
}
