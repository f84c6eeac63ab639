use std::fs;

use hawser_provider::Password;

use super::*;

const PASSWORD: &str = r"p#a;s\s";
const URL: &str = "[Global]\nauth-url = https://keystone.test/v3\n";

fn login(lines: &str) -> Result<Login, ConfigError> {
    Ok(Config::parse(format!("{URL}{lines}").as_bytes())?.clouds[""].login.clone())
}

fn by_password() -> Login {
    let domain = Domain::Name("Default".into());
    let (user, scope) = (User::Name("ann".into(), domain.clone()), Scope::ProjectName("shop".into(), domain));
    Login::Password { user, password: Password::new(PASSWORD), scope: Some(scope) }
}

#[test]
fn it_reads_the_same_with_crlf_a_bom_quotes_and_comments() {
    for written in [PASSWORD, r#""p#a;s\\s" ; ours"#, r"'p#a;s\s'"] {
        let text = format!(
            "\u{feff}# ours\n{URL}UserName = \"ann\" # a user\npassword = {written}\ntenant-name=shop\n\
             domain-name = Default\nother = \"open\n[LoadBalancer]\nusername = x\n"
        );
        let config = Config::parse(text.replace('\n', "\r\n").as_bytes()).unwrap();
        assert_eq!(config.clouds[""].login, by_password(), "{written}");
        assert!(!format!("{config:?}").contains("p#a"));
    }
}

#[test]
fn each_way_to_log_in_is_recognized() {
    let (user, secret) = (User::Id("u".into()), Password::new("s"));
    assert_eq!(
        login("application-credential-id = i\napplication-credential-secret = s\ntenant-id = t\npassword ="),
        Ok(Login::CredentialById { id: "i".into(), secret: secret.clone() })
    );
    assert_eq!(
        login("application-credential-name = n\napplication-credential-secret = s\nuser-id = u"),
        Ok(Login::CredentialByName { name: "n".into(), user: user.clone(), secret: secret.clone() })
    );
    assert_eq!(
        login("trust-id = t\ntrustee-id = u\ntrustee-password = s\ntenant-id = p"),
        Ok(Login::Password { user, password: secret, scope: Some(Scope::Trust("t".into())) })
    );
}

#[test]
fn what_is_wrong_is_named() {
    for (lines, cause) in [
        ("", "password or application-credential-secret is not set"),
        ("password = s", "username or user-id"),
        ("password = s\nusername = u", "domain-name or domain-id"),
        ("token = s", "token is not supported"),
        ("auth-url = http://keystone.test", "not an https URL"),
        ("auth-url = https://keystone.test/v2.0/", "only v3"),
        ("os-endpoint-type = private", "public, internal or admin"),
        ("password = s\nuser-id = u\nca-file = /dev/null", "ca-file holds no PEM"),
        ("password = s\nuser-id = u\nkey-file = /dev/null", "set together"),
        ("password = s\nuser-id = u\n[Global \"two\"]\nregion = r", "[Global \"two\"]: auth-url is not set"),
        ("[BlockStorage]\nignore-volume-az = perhaps", "line 4: ignore-volume-az must be true or false"),
    ] {
        let error = login(lines).unwrap_err().0;
        assert!(error.contains(cause), "{error}");
    }
    assert!(Config::parse(b"").unwrap_err().0.contains("no [Global]"));
}

#[test]
fn the_attach_limit_is_bounded_as_by_the_vendor() {
    for (written, limit) in [("0", None), ("26", Some(26)), ("-1", Some(256)), ("257", Some(256))] {
        let text = format!("{URL}user-id=u\npassword=s\n[BlockStorage]\nnode-volume-attach-limit={written}");
        assert_eq!(Config::parse(text.as_bytes()).unwrap().storage.attach_limit, limit);
    }
}

#[test]
fn later_files_override_earlier_ones_and_all_override_clouds_yaml() {
    let dir = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        fs::write(dir.path().join(name), format!("\u{feff}{text}").replace('\n', "\r\n")).unwrap();
        dir.path().join(name)
    };
    let yaml = write(
        "clouds.yaml",
        "clouds:\n  other: {auth: {project_id: 12345}}\n  main: # ours\n    identity_api_version: 3\n    \
         interface: internal\n    region_name: yaml\n    auth:\n      auth_url: \"https://keystone.test\"\n      \
         username: ann\n      project_name: shop\n      user_domain_name: Default\n",
    );
    let first =
        format!("[Global]\nuse-clouds = true\nclouds-file = {}\ncloud = main\nregion = one", yaml.display());
    let paths = [write("first.conf", &first), write("second.conf", "[Global]\nregion = two")];
    for written in [PASSWORD, r#""p#a;s\\s" # ours"#, r"'p#a;s\s'"] {
        write("secure.yaml", &format!("clouds:\n  main:\n    auth:\n      password: {written}\n"));
        let cloud = &Config::load(&paths).unwrap().clouds[""];
        assert_eq!(
            (&cloud.login, cloud.region.as_deref(), cloud.interface),
            (&by_password(), Some("two"), "internal")
        );
    }

    write("secure.yaml", "clouds:\n  main:\n    auth: hunter2\n");
    let error = Config::load(&paths).unwrap_err().0;
    assert!(error.ends_with("secure.yaml is not a valid clouds.yaml at line 3"), "{error}");
}

#[test]
fn clouds_yaml_gives_the_default_domain_by_id_or_by_name() {
    let dir = tempfile::tempdir().unwrap();
    let (yaml, conf) = (dir.path().join("clouds.yaml"), [dir.path().join("cloud.conf")]);
    let text = format!("{URL}use-clouds = true\nclouds-file = {}\ncloud = main", yaml.display());
    fs::write(&conf[0], text).unwrap();
    for (key, same) in [("", "domain-id"), ("_id", "domain-id"), ("_name", "domain-name")] {
        let auth = format!("{{username: ann, password: p, project_name: shop, default_domain{key}: d}}");
        fs::write(&yaml, format!("clouds:\n  main:\n    auth: {auth}\n")).unwrap();
        let wanted = login(&format!("username = ann\npassword = p\ntenant-name = shop\n{same} = d"));
        assert_eq!(Config::load(&conf).unwrap().clouds[""].login, wanted.unwrap());
    }
}
