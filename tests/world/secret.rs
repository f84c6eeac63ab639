//! The Secret of a cloud whose classes and volumes name one.

use hawser_mock_apiserver::Kind;
use hawser_provider::Secrets;
use serde_json::{Value, json};

use super::{Cloud, World};

/// Its name, in the namespace `default`.
pub(crate) const SECRET: &str = "cloud";

impl<C: Cloud> World<C> {
    pub(crate) fn store_secret(&self) {
        if !C::SECRET.is_empty() {
            let data = Value::from_iter(C::SECRET.iter().copied());
            self.api.create(Kind::Secret, json!({"metadata": {"name": SECRET}, "stringData": data})).unwrap();
        }
    }

    pub(crate) fn secrets(&self) -> Secrets {
        C::SECRET.iter().map(|&(key, value)| (key.into(), value.into())).collect()
    }

    /// `own`, with the parameters that name the Secret for each role.
    pub(super) fn with_secret(own: &[(&str, &str)], roles: &[&str]) -> Value {
        let mut parameters = Value::from_iter(own.iter().copied());
        for role in roles.iter().filter(|_| !C::SECRET.is_empty()) {
            parameters[format!("csi.storage.k8s.io/{role}-secret-name")] = SECRET.into();
            parameters[format!("csi.storage.k8s.io/{role}-secret-namespace")] = "default".into();
        }
        parameters
    }

    /// For a volume that is written by hand.
    pub(super) fn secret_ref() -> Option<Value> {
        (!C::SECRET.is_empty()).then(|| json!({"name": SECRET, "namespace": "default"}))
    }

    /// For a content that is written by hand.
    pub(super) fn secret_annotations() -> Option<Value> {
        (!C::SECRET.is_empty()).then(|| {
            json!({
                "snapshot.storage.kubernetes.io/deletion-secret-name": SECRET,
                "snapshot.storage.kubernetes.io/deletion-secret-namespace": "default",
            })
        })
    }
}
