//! Labels on disks and snapshots.

use std::collections::BTreeMap;

pub(crate) type Labels = BTreeMap<String, String>;

pub(crate) const CLUSTER: &str = "hawser-cluster-id";
pub(crate) const MOST: usize = 64;
const LONGEST: usize = 63;

/// Reads `key=value,key=value`. The error says what is wrong.
pub fn parse_labels(text: &str) -> Result<BTreeMap<String, String>, String> {
    let pairs = text.split(',').map(str::trim).filter(|pair| !pair.is_empty()).map(|pair| {
        let (key, value) = pair.split_once('=').ok_or_else(|| format!("{pair:?} is not key=value"))?;
        Ok((key.trim().to_owned(), value.trim().to_owned()))
    });
    let labels = pairs.collect::<Result<_, String>>()?;
    check(&labels)?;
    Ok(labels)
}

/// Checks a user's labels, and that they leave room for the cluster's.
pub(crate) fn check(labels: &Labels) -> Result<(), String> {
    if labels.len() >= MOST {
        return Err(format!("a disk or snapshot takes {MOST} labels, and one of them is {CLUSTER}"));
    }
    for (key, value) in labels {
        if key == CLUSTER {
            return Err(format!("the label {CLUSTER} is reserved"));
        }
        if !(key.starts_with(is_letter) && fits(key) && fits(value)) {
            return Err(format!(
                "{key:?}={value:?} is not a label: each side is up to {LONGEST} lower-case letters, digits, _ and -, \
                 and the key starts with a letter"
            ));
        }
    }
    Ok(())
}

/// Google's own, and those by which the vendor's driver knows its disks.
pub(crate) fn is_vendors(key: &str) -> bool {
    key.starts_with("goog-") || key.ends_with("-gke-io")
}

/// The key that stands for a claim's label. One that is too long is not cut, since it could then meet another.
pub(crate) fn key_for(label: &str, extra: &Labels) -> Result<String, String> {
    let key = spelled(label);
    if key == CLUSTER || is_vendors(&key) || key.starts_with("kubernetes-io-") {
        Err(format!("the label {key} is reserved"))
    } else if extra.contains_key(&key) {
        Err(format!("the label {key} is set by --gce-extra-labels"))
    } else if !(key.starts_with(is_letter) && fits(&key)) {
        Err(format!("a disk's label starts with a letter and has up to {LONGEST} characters, unlike {key:?}"))
    } else {
        Ok(key)
    }
}

pub(crate) fn check_value(value: &str) -> Result<(), String> {
    fits(value).then_some(()).ok_or_else(|| {
        format!("Compute Engine takes up to {LONGEST} lower-case letters, digits, _ and - as a value")
    })
}

/// The nearest that a label's value can come to `text`.
pub(crate) fn value_from(text: &str) -> String {
    spelled(text).chars().take(LONGEST).collect()
}

fn spelled(text: &str) -> String {
    text.to_lowercase().replace(|c| !is_allowed(c), "-")
}

fn fits(text: &str) -> bool {
    text.chars().count() <= LONGEST && text.chars().all(is_allowed)
}

fn is_letter(c: char) -> bool {
    c.is_alphabetic() && !c.is_uppercase()
}

fn is_allowed(c: char) -> bool {
    is_letter(c) || c.is_numeric() || matches!(c, '_' | '-')
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::map;

    #[test]
    fn a_claims_label_is_respelled_and_never_a_mark() {
        let key = |label: &str| key_for(label, &map(&[("env", "prod")]));
        assert_eq!(key("example.com/Cost_Centre").unwrap(), "example-com-cost_centre");
        assert_eq!(key("app.kubernetes.io/name").unwrap(), "app-kubernetes-io-name");
        let marks = [
            "hawser/Cluster.ID",
            "cluster-id.gke.io",
            "goog.k8s/cluster-name",
            "kubernetes.io/created-for",
            "ENV",
        ];
        for label in marks.into_iter().chain(["1st", "", &"k".repeat(64)]) {
            assert!(key(label).is_err(), "{label}");
        }
        assert_eq!(
            ["", "a_1-b", "Blue", "1.2"].map(|value| check_value(value).is_ok()),
            [true, true, false, false]
        );
    }

    #[test]
    fn labels_follow_compute_engines_rules() {
        assert_eq!(parse_labels(" a = b,équipe=, ").unwrap(), map(&[("a", "b"), ("équipe", "")]));
        let too_many: String = (0..MOST).map(|n| format!("k{n}=v,")).collect();
        for text in ["a", "A=b", "a=B", "1=b", "=b", "a=b=c", "a=b.c", "hawser-cluster-id=x", &too_many] {
            assert!(parse_labels(text).is_err(), "{text}");
        }
    }
}
