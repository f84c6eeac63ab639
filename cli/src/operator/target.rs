//! The object that `why` is asked about, as kubectl names it.

use hawser_controller::inspect::Target;

use crate::values;

/// `KIND/NAME` or `KIND NAME`. A pod or claim may be `KIND/NAMESPACE/NAME`, as the other commands print it.
pub(super) fn parse(words: &[String], namespace: &str) -> Result<Target, String> {
    let text = words.join("/").trim().to_lowercase();
    let (kind, namespace, name) = match Vec::from_iter(text.split('/'))[..] {
        [kind, name] => (kind, namespace, name),
        [kind @ ("pod" | "pvc"), namespace, name] => (kind, namespace, name),
        _ => return Err("expected a kind and a name, such as pod/db-0".into()),
    };
    let name = values::object_name(name).map_err(|why| format!("the name is not valid: {why}"))?;
    let namespace =
        || values::namespace(namespace).map_err(|why| format!("the namespace is not valid: {why}"));
    match kind.strip_suffix('s').unwrap_or(kind) {
        "po" | "pod" => Ok(Target::Pod { namespace: namespace()?, name }),
        "pvc" | "claim" | "persistentvolumeclaim" => Ok(Target::Claim { namespace: namespace()?, name }),
        "pv" | "volume" | "persistentvolume" => Ok(Target::Volume(name)),
        "va" | "attachment" | "volumeattachment" => Ok(Target::Attachment(name)),
        "no" | "node" => Ok(Target::Node(name)),
        _ => Err("the kind must be pod, pvc, pv, volumeattachment or node".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(text: &str) -> Result<Target, String> {
        parse(&Vec::from_iter(text.split(' ').map(String::from)), "here")
    }

    #[test]
    fn kubectls_spellings_are_understood_and_a_name_stays_one_part_of_a_url() {
        let claim = |namespace: &str| Ok(Target::Claim { namespace: namespace.into(), name: "data".into() });
        for text in ["pvc/data", "PersistentVolumeClaims data", "claim/data\r"] {
            assert_eq!(target(text), claim("here"));
        }
        assert_eq!(target("pvc/there/data"), claim("there"));
        assert_eq!(target("no a.internal"), Ok(Target::Node("a.internal".into())));
        for text in ["db-0", "pod/", "pod/..", "pod/a?b", "pod/../a", "pv/a/b", "secret/a"] {
            assert!(target(text).is_err(), "{text}");
        }
    }
}
