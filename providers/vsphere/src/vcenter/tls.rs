//! Which certificate a vCenter may show.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use hawser_provider_common::{ConfigError, http::client_for};
use reqwest::{Certificate, Client};
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};

use crate::config::{Server, Trust};

pub(super) fn client(server: &Server) -> Result<Client, ConfigError> {
    let Trust { anything, roots, thumbprint } = &server.trust;
    client_for(&server.url, |builder| match (roots.as_deref().map(certificates).transpose()?, thumbprint) {
        _ if *anything => Ok(builder.tls_danger_accept_invalid_certs(true)),
        (roots, Some(thumbprint)) => Ok(builder.tls_backend_preconfigured(pinned(thumbprint, roots)?)),
        (Some(roots), None) => {
            let roots: Result<Vec<_>, _> = roots.iter().map(|root| Certificate::from_der(root)).collect();
            Ok(builder.tls_certs_only(roots.map_err(|_| bad_roots())?))
        }
        (None, None) => Ok(builder),
    })
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, ConfigError> {
    let roots = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
    roots.ok().filter(|roots| !roots.is_empty()).ok_or_else(bad_roots)
}

fn bad_roots() -> ConfigError {
    ConfigError("ca-file holds no usable certificate in PEM".into())
}

fn pinned(
    thumbprint: &[u8],
    roots: Option<Vec<CertificateDer<'static>>>,
) -> Result<ClientConfig, ConfigError> {
    let crypto = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let by_roots = |roots: Vec<CertificateDer<'static>>| {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots);
        WebPkiServerVerifier::builder_with_provider(store.into(), crypto.clone())
            .build()
            .map_err(|_| bad_roots())
    };
    let pin = Pin {
        thumbprint: thumbprint.into(),
        by_roots: roots.map(by_roots).transpose()?,
        algorithms: crypto.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| ConfigError(format!("cannot set up HTTPS: {error}")))?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(pin)).with_no_client_auth())
}

/// As for the vendor, either the thumbprint or the roots will do.
#[derive(Debug)]
struct Pin {
    thumbprint: Vec<u8>,
    by_roots: Option<Arc<WebPkiServerVerifier>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pin {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let is_pinned = |algorithm| digest(algorithm, shown).as_ref() == self.thumbprint;
        match &self.by_roots {
            _ if is_pinned(&SHA256) || is_pinned(&SHA1_FOR_LEGACY_USE_ONLY) => {
                Ok(ServerCertVerified::assertion())
            }
            Some(by_roots) => by_roots.verify_server_cert(shown, intermediates, name, ocsp, now),
            None => {
                Err(rustls::Error::General("its certificate does not have the configured thumbprint".into()))
            }
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
