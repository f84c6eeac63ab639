//! A cloud with a private authority, which also wants the client's certificate.

use std::{fs, net::SocketAddr, sync::Arc};

use hawser_mock_cloud::openstack::{OpenStack, cloud_conf};
use hawser_provider::{Call, DiskName, Secrets};
use rcgen::{CertifiedKey, KeyPair, generate_simple_self_signed};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        RootCertStore, ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer,
        server::WebPkiClientVerifier,
    },
};

use super::provider;
use crate::adapter::Adapter;

/// Returns the URL of a proxy to `behind`.
async fn serve(server: &CertifiedKey<KeyPair>, client: &CertifiedKey<KeyPair>, behind: SocketAddr) -> String {
    let (crypto, mut clients) = (Arc::new(aws_lc_rs::default_provider()), RootCertStore::empty());
    clients.add(client.cert.der().clone()).unwrap();
    let verifier =
        WebPkiClientVerifier::builder_with_provider(clients.into(), Arc::clone(&crypto)).build().unwrap();
    let key = PrivatePkcs8KeyDer::from(server.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(crypto).with_safe_default_protocol_versions().unwrap();
    let config = config
        .with_client_cert_verifier(verifier)
        .with_single_cert(vec![server.cert.der().clone()], key.into());
    let (tls, listener) =
        (TlsAcceptor::from(Arc::new(config.unwrap())), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let handshake = tls.accept(stream);
            tokio::spawn(async move {
                copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(behind).await?).await
            });
        }
    });
    url
}

#[tokio::test]
async fn the_server_is_checked_against_ca_file_and_shown_cert_file() {
    let [server, client] =
        ["127.0.0.1", "hawser"].map(|name| generate_simple_self_signed([name.into()]).unwrap());
    let cloud = OpenStack::simulator();
    let plain = cloud.listen().await;
    let url = serve(&server, &client, plain.address()).await;
    cloud.configure(|config| config.services_at = Some(url.clone()));

    let dir = tempfile::tempdir().unwrap();
    let file = |key: &str, name: &str, pem: String| {
        fs::write(dir.path().join(name), pem).unwrap();
        format!("{key} = {}\n", dir.path().join(name).display())
    };
    let (right, wrong) =
        (file("ca-file", "right", server.cert.pem()), file("ca-file", "wrong", client.cert.pem()));
    let identity = file("cert-file", "cert", client.cert.pem())
        + &file("key-file", "key", client.signing_key.serialize_pem());
    for (keys, works) in [
        (format!("{right}{identity}"), true),
        (format!("{wrong}{identity}tls-insecure = true"), true),
        (format!("{wrong}{identity}"), false),
        (right, false),
    ] {
        let conf = format!("[Global]\n{}{keys}", cloud_conf(&url));
        let account = provider(move || conf.clone()).account(&Secrets::default()).unwrap();
        let found = account.find(Call::UNPACED, &DiskName::new("pvc-1"), &[]).await;
        assert_eq!(found.is_ok(), works, "{keys}: {found:?}");
    }
}
