//! The class parameters that belong to Kubernetes and not to the provider.

use std::collections::BTreeMap;

use hawser_provider::Properties;

use crate::{
    names::{LONGEST_NAME, RESERVED},
    objects::{Pairs, SecretRef},
};

/// What a secret is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Provisioner,
    ControllerPublish,
    NodeStage,
    NodePublish,
    ControllerExpand,
    NodeExpand,
    ControllerModify,
}

/// Each role with the stem of its keys, and of their older spelling where there is one.
const ROLES: [(Role, &str, Option<&str>); 7] = [
    (Role::Provisioner, "provisioner", Some("csiProvisioner")),
    (Role::ControllerPublish, "controller-publish", Some("csiControllerPublish")),
    (Role::NodeStage, "node-stage", Some("csiNodeStage")),
    (Role::NodePublish, "node-publish", Some("csiNodePublish")),
    (Role::ControllerExpand, "controller-expand", None),
    (Role::NodeExpand, "node-expand", None),
    (Role::ControllerModify, "controller-modify", None),
];

#[derive(Debug)]
pub(crate) struct Parameters {
    pub(crate) for_provider: Properties,
    pub(crate) fs_type: Option<String>,
    /// Their names are still templates.
    secrets: BTreeMap<Role, SecretRef>,
}

/// What a secret's templates may use.
pub(crate) struct Tokens<'a> {
    pub(crate) volume: &'a str,
    pub(crate) namespace: &'a str,
    pub(crate) claim: &'a str,
    pub(crate) annotations: &'a Pairs,
}

impl Parameters {
    pub(crate) fn parse(all: &Properties) -> Result<Self, String> {
        let mut rest = all.clone();
        let fallback = take_pair(&mut rest, &format!("{RESERVED}secret-name"))?;
        let mut secrets = BTreeMap::new();
        for (role, stem, old_stem) in ROLES {
            let key = format!("{RESERVED}{stem}-secret-name");
            let mut pair = take_pair(&mut rest, &key)?;
            if let Some(old_key) = old_stem.map(|stem| format!("{stem}SecretName"))
                && let Some(old) = take_pair(&mut rest, &old_key)?
                && pair.replace(old).is_some()
            {
                return Err(format!("{key} and {old_key} are both set"));
            }
            secrets.extend(pair.or_else(|| fallback.clone()).map(|pair| (role, pair)));
        }

        let bare = all.iter().find(|(key, _)| key.eq_ignore_ascii_case("fstype"));
        let fs_type = match (rest.remove(&format!("{RESERVED}fstype")), bare) {
            (Some(_), Some((key, _))) => return Err(format!("{RESERVED}fstype and {key} are both set")),
            (prefixed, bare) => prefixed.or(bare.map(|(_, value)| value.clone())),
        };
        if let Some(key) = rest.keys().find(|key| key.starts_with(RESERVED)) {
            let roles = ROLES.map(|(_, stem, _)| stem).join(", ");
            return Err(format!(
                "unknown parameter {key:?}; under {RESERVED} the keys are fstype, [<role>-]secret-name and \
                 [<role>-]secret-namespace, where <role> is one of {roles}"
            ));
        }
        Ok(Self { for_provider: rest, fs_type: fs_type.filter(|name| !name.is_empty()), secrets })
    }

    pub(crate) fn secret(&self, role: Role, tokens: &Tokens<'_>) -> Result<Option<SecretRef>, String> {
        self.secrets.get(&role).map(|template| resolve(template, tokens)).transpose()
    }

    /// Those of the controller that are the same for every claim. The provisioner's comes first.
    pub(crate) fn fixed_controller_secrets(&self) -> impl Iterator<Item = SecretRef> {
        self.controller_secrets()
            .filter(|secret| !secret.name.contains("${") && !secret.namespace.contains("${"))
            .cloned()
    }

    pub(crate) fn has_templated_controller_secret(&self) -> bool {
        self.controller_secrets().any(|secret| secret.namespace.contains("${"))
    }

    fn controller_secrets(&self) -> impl Iterator<Item = &SecretRef> {
        let roles =
            [Role::Provisioner, Role::ControllerPublish, Role::ControllerExpand, Role::ControllerModify];
        roles.into_iter().filter_map(|role| self.secrets.get(&role))
    }

    pub(crate) fn names_a_provisioner_secret(&self) -> bool {
        self.secrets.contains_key(&Role::Provisioner)
    }

    pub(crate) fn secrets(&self, tokens: &Tokens<'_>) -> Result<BTreeMap<Role, SecretRef>, String> {
        self.secrets.iter().map(|(role, template)| Ok((*role, resolve(template, tokens)?))).collect()
    }
}

/// In both spellings, the key of the namespace is that of the name with "space" added.
fn take_pair(parameters: &mut Properties, name_key: &str) -> Result<Option<SecretRef>, String> {
    let namespace_key = format!("{name_key}space");
    match (parameters.remove(name_key), parameters.remove(&namespace_key)) {
        (None, None) => Ok(None),
        (Some(name), Some(namespace)) if !name.is_empty() && !namespace.is_empty() => {
            Ok(Some(SecretRef::new(&namespace, &name)))
        }
        _ => Err(format!("{name_key} and {namespace_key} go together, and neither may be empty")),
    }
}

fn resolve(template: &SecretRef, tokens: &Tokens<'_>) -> Result<SecretRef, String> {
    // A tenant chooses a claim's name and annotations, so those must not pick the namespace.
    let in_namespace = |token: &str| match token {
        "pv.name" => Some(tokens.volume),
        "pvc.namespace" => Some(tokens.namespace),
        _ => None,
    };
    let in_name = |token: &str| match token {
        "pvc.name" => Some(tokens.claim),
        _ => in_namespace(token).or_else(|| {
            let key = token.strip_prefix("pvc.annotations['")?.strip_suffix("']")?;
            tokens.annotations.get(key)
        }),
    };
    let namespace = expand(&template.namespace, in_namespace, "${pv.name} and ${pvc.namespace}")?;
    let allowed =
        "${pv.name}, ${pvc.namespace}, ${pvc.name} and ${pvc.annotations['key']} for a key on the claim";
    let name = expand(&template.name, in_name, allowed)?;
    if namespace.len() > 63 || !is_dns_label(&namespace) {
        return Err(format!(
            "secret namespace {:?} gives {namespace:?}, which is no valid name",
            template.namespace
        ));
    }
    if name.len() > LONGEST_NAME || !name.split('.').all(is_dns_label) {
        return Err(format!("secret name {:?} gives {name:?}, which is no valid name", template.name));
    }
    Ok(SecretRef::new(&namespace, &name))
}

fn expand<'a>(
    template: &str,
    value_of: impl Fn(&str) -> Option<&'a str>,
    allowed: &str,
) -> Result<String, String> {
    let (mut text, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once("${") {
        let (token, tail) =
            after.split_once('}').ok_or_else(|| format!("{template:?} lacks a closing brace"))?;
        let value = value_of(token)
            .ok_or_else(|| format!("{template:?} cannot use {token:?}; it may use {allowed}"))?;
        text.extend([before, value]);
        if text.len() > LONGEST_NAME {
            return Err(format!("{template:?} gives more than {LONGEST_NAME} characters"));
        }
        rest = tail;
    }
    Ok(text + rest)
}

fn is_dns_label(text: &str) -> bool {
    let inner = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !text.is_empty() && text.chars().all(inner) && !text.starts_with('-') && !text.ends_with('-')
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `~` stands for the reserved prefix.
    fn parse(pairs: &[(&str, &str)]) -> Result<Parameters, String> {
        Parameters::parse(
            &pairs.iter().map(|(key, value)| (key.replace('~', RESERVED), value.to_string())).collect(),
        )
    }

    fn secret(pairs: &[(&str, &str)], role: Role) -> Result<String, String> {
        let annotations = [("team", "blue"), ("path", "../x")].into();
        let tokens = Tokens { volume: "pvc-1", namespace: "db", claim: "data", annotations: &annotations };
        let secret = parse(pairs)?.secret(role, &tokens)?.unwrap();
        Ok(format!("{}/{}", secret.namespace, secret.name))
    }

    #[test]
    fn reserved_keys_never_reach_the_provider() {
        let parsed =
            parse(&[("type", "fast"), ("~fstype", "xfs"), ("~secret-name", "a"), ("~secret-namespace", "b")]);
        let parsed = parsed.unwrap();
        assert_eq!(parsed.for_provider, [("type".into(), "fast".into())].into());
        assert_eq!(parsed.fs_type.as_deref(), Some("xfs"));
        assert_eq!(parse(&[("FsType", "xfs")]).unwrap().fs_type.as_deref(), Some("xfs"));
    }

    #[test]
    fn a_role_takes_its_own_secret_in_either_spelling_or_else_the_fallback() {
        let class = [
            ("~secret-name", "any"),
            ("~secret-namespace", "ops"),
            ("~node-stage-secret-name", "${pvc.annotations['team']}.${pvc.name}-${pv.name}"),
            ("~node-stage-secret-namespace", "${pvc.namespace}"),
            ("csiProvisionerSecretName", "old"),
            ("csiProvisionerSecretNamespace", "ops"),
        ];
        assert_eq!(secret(&class, Role::NodeStage).unwrap(), "db/blue.data-pvc-1");
        assert_eq!(secret(&class, Role::Provisioner).unwrap(), "ops/old");
        assert_eq!(secret(&class, Role::NodeExpand).unwrap(), "ops/any");
    }

    #[test]
    fn mistakes_are_named() {
        let both_spellings = [
            ("~node-stage-secret-name", "a"),
            ("~node-stage-secret-namespace", "a"),
            ("csiNodeStageSecretName", "a"),
            ("csiNodeStageSecretNamespace", "a"),
        ];
        let named = |name, namespace| vec![("~secret-name", name), ("~secret-namespace", namespace)];
        for (class, expected) in [
            (vec![("~fsType", "xfs")], "unknown parameter \"csi.storage.k8s.io/fsType\""),
            (vec![("~fstype", "xfs"), ("fsType", "xfs")], "fsType are both set"),
            (vec![("~secret-name", "a")], "go together"),
            (both_spellings.to_vec(), "csiNodeStageSecretName are both set"),
            (named("", "a"), "neither may be empty"),
            (named("a", "${pvc.name}"), "cannot use \"pvc.name\""),
            (named("${pvc.annotations['none']}", "a"), "for a key on the claim"),
            (named("${pvc.annotations['path']}", "a"), "gives \"../x\""),
            (named("${pv.name", "a"), "closing brace"),
            (named("a", "a.b"), "no valid name"),
        ] {
            let error = secret(&class, Role::NodeStage).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn whatever_a_tenant_writes_names_a_secret_in_its_own_namespace_or_is_refused() {
        let class =
            [("~secret-name", "s-${pvc.annotations['a']}"), ("~secret-namespace", "${pvc.namespace}")];
        let (class, mut rng, mut accepted) = (parse(&class).unwrap(), fastrand::Rng::with_seed(1), 0);
        let long = "a".repeat(130);
        let parts = ["a", "b", "0", "-", ".", "/", "..", "?", "A", "é", "\n", "${pv.name}", &long];
        for _ in 0..2000 {
            let value: String = (0..rng.usize(1..4)).map(|_| rng.choice(parts).unwrap()).collect();
            let annotations = [("a", value.as_str())].into();
            let tokens = Tokens { volume: "pv", namespace: "db", claim: "data", annotations: &annotations };
            match class.secret(Role::NodeStage, &tokens) {
                Ok(secret) => {
                    assert_eq!(secret, Some(SecretRef::new("db", &format!("s-{value}"))));
                    assert!(
                        value.len() <= 251
                            && !value.contains(['/', '?', '$', 'é', '\n'])
                            && !value.contains("..")
                    );
                    accepted += 1;
                }
                Err(error) => {
                    assert!(error.contains("s-${pvc.annotations") && !error.contains('\n'), "{error}")
                }
            }
        }
        assert!(accepted > 100, "{accepted}");
    }

    #[test]
    fn every_other_key_reaches_the_provider_unchanged() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut text = || (0..rng.usize(..12)).map(|_| rng.char('\0'..'\u{3000}')).collect::<String>();
            let others: Properties = (0..5).map(|_| (text(), text())).collect();
            let mut all = others.clone();
            all.insert(format!("{RESERVED}fstype"), text());
            assert_eq!(Parameters::parse(&all).unwrap().for_provider, others);

            let unknown = format!("{RESERVED}{}", text());
            all.insert(unknown.clone(), text());
            assert!(Parameters::parse(&all).unwrap_err().contains(&format!("{unknown:?}")));
        }
    }
}
