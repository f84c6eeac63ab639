//! A service principal's secret that is rotated under either Azure driver.

use std::{fs, time::Duration};

use hawser_azure::{AzureDisk, Config};
use hawser_azure_files::AzureFiles;
use hawser_mock_cloud::{arm::Arm, storage_accounts::StorageAccounts};
use hawser_provider::{Call, DiskName, ErrorClass, Provider, Secrets};

use super::{azure_json, signing_in_at};

const AWKWARD: &str = r#"new #1; \ "//" /* dummy */"#;

async fn survives_a_rotation<P: Provider>(
    endpoint: &str,
    provider: impl Fn(Config) -> P,
    rotate: impl Fn(&str),
) {
    let (dir, mut file) = (tempfile::tempdir().unwrap(), azure_json(endpoint));
    let path = dir.path().join("azure.json");
    fs::write(&path, file.to_string()).unwrap();
    let config = Config::following_file(path.clone(), signing_in_at(endpoint)).unwrap();
    let account = provider(config).account(&Secrets::default()).unwrap();
    let ask = async || account.find(Call::UNPACED, &DiskName::new("pvc-1"), &[]).await;
    ask().await.unwrap();

    rotate(AWKWARD);
    ask().await.expect_err("the old token has expired");
    assert_eq!(ask().await.unwrap_err().class, ErrorClass::Denied);

    file["aadClientSecret"] = AWKWARD.into();
    fs::write(&path, format!("\u{feff}# rotated\n{file:#} // today\n").replace('\n', "\r\n")).unwrap();
    let recovery = async {
        while ask().await.is_err() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), recovery).await.expect("the new secret was not taken up");
}

#[tokio::test]
async fn c37_a_rotated_secret_reaches_azure_files_without_a_restart() {
    let azure = StorageAccounts::default();
    let server = azure.serve().await.unwrap();
    let provider = |config| AzureFiles::new(&config).unwrap();
    survives_a_rotation(&server.url(), provider, |secret| azure.set_client_secret(secret)).await;
}

#[tokio::test]
async fn c37_a_rotated_secret_reaches_azure_disk_without_a_restart() {
    let azure = Arm::default();
    let server = azure.serve().await.unwrap();
    let provider = |config| AzureDisk::new(config).unwrap();
    survives_a_rotation(&server.url(), provider, |secret| azure.set_client_secret(secret)).await;
}
