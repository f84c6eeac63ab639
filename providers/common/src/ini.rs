//! The INI dialect of Go's gcfg, in which Kubernetes' cloud configs are written.
//!
//! INI crates know neither its quoted subsections nor its escapes. No error quotes a value.

use hawser_provider::Password;

use crate::{ConfigError, text_of};

/// `[name]` or `[name "subsection"]`. A header may come more than once.
pub struct Section {
    /// In lower case.
    pub name: String,
    /// Empty if there is none.
    pub subsection: String,
    pub entries: Vec<Entry>,
}

/// A value is unquoted only when it is asked for, so that another program's keys cannot spoil the file.
pub struct Entry {
    /// In lower case.
    pub key: String,
    line: usize,
    /// `None` for a key alone.
    written: Option<String>,
}

pub fn parse(bytes: &[u8]) -> Result<Vec<Section>, ConfigError> {
    let mut sections = Vec::<Section>::new();
    for (line, text) in (1..).zip(text_of(bytes)?.lines().map(str::trim)).filter(|(_, text)| !is_blank(text))
    {
        let fault = |what: &str| ConfigError(format!("line {line} {what}"));
        if let Some(text) = text.strip_prefix('[') {
            sections.push(header(text).ok_or_else(|| fault("is not a section header such as [global]"))?);
            continue;
        }
        let section =
            sections.last_mut().ok_or_else(|| fault("comes before any header, such as [global]"))?;
        let (key, written) = match text.split_once('=').filter(|(key, _)| !key.contains([';', '#'])) {
            Some((key, value)) => (key.trim(), Some(value.trim().to_owned())),
            None => (without_comment(text), None),
        };
        if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(fault("is not of the form key = value, with only letters, digits and - in the key"));
        }
        section.entries.push(Entry { key: key.to_ascii_lowercase(), line, written });
    }
    Ok(sections)
}

fn header(text: &str) -> Option<Section> {
    let (name, rest) = text.split_at(text.find(['"', ']'])?);
    let (subsection, rest) = match rest.strip_prefix('"') {
        Some(quoted) => until_quote(quoted, Controls::Escaped)?,
        None => (String::new(), rest),
    };
    let name = name.trim().to_ascii_lowercase();
    is_blank(rest.trim_start().strip_prefix(']')?).then_some(Section {
        name,
        subsection,
        entries: Vec::new(),
    })
}

impl Entry {
    pub fn text(&self) -> Result<String, ConfigError> {
        self.unquoted(Controls::Escaped, without_comment)
    }

    /// Unlike in other values, `#` and `;` start a comment only after a space, and `\n` is two characters.
    pub fn password(&self) -> Result<Password, ConfigError> {
        self.unquoted(Controls::Literal, without_spaced_comment).map(Password::new)
    }

    /// A key alone is true, and an empty value is false.
    pub fn flag(&self) -> Result<bool, ConfigError> {
        match self.text()?.to_ascii_lowercase().as_str() {
            "" => Ok(self.written.is_none()),
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(self.fault("must be true or false")),
        }
    }

    pub fn number<T: std::str::FromStr>(&self) -> Result<T, ConfigError> {
        self.text()?.parse().map_err(|_| self.fault("is not a whole number in range"))
    }

    /// `what` follows the key.
    pub fn fault(&self, what: &str) -> ConfigError {
        ConfigError(format!("line {}: {} {what}", self.line, self.key))
    }

    fn unquoted(&self, controls: Controls, bare: fn(&str) -> &str) -> Result<String, ConfigError> {
        let written = self.written.as_deref().unwrap_or_default();
        let quoted = match written.split_at_checked(1) {
            Some(("\"", rest)) => until_quote(rest, controls),
            Some(("'", rest)) => rest.split_once('\'').map(|(text, rest)| (text.into(), rest)),
            _ => return Ok(bare(written).into()),
        };
        let whole = quoted.filter(|(_, rest)| is_blank(rest)).map(|(text, _)| text);
        whole.ok_or_else(|| ConfigError(format!("line {} has bad quoting in {}", self.line, self.key)))
    }
}

/// What `\n` and `\t` stand for.
#[derive(Clone, Copy, PartialEq)]
enum Controls {
    Escaped,
    Literal,
}

/// The text up to the closing quote, and what follows it. A backslash that escapes nothing stays, as in `DOMAIN\user`.
fn until_quote(quoted: &str, controls: Controls) -> Option<(String, &str)> {
    let (mut text, mut rest) = (String::new(), quoted.chars());
    loop {
        match rest.next()? {
            '"' => return Some((text, rest.as_str())),
            '\\' => match rest.next()? {
                'n' if controls == Controls::Escaped => text.push('\n'),
                't' if controls == Controls::Escaped => text.push('\t'),
                literal @ ('"' | '\\') => text.push(literal),
                other => text.extend(['\\', other]),
            },
            other => text.push(other),
        }
    }
}

fn without_comment(text: &str) -> &str {
    text.split([';', '#']).next().unwrap_or_default().trim()
}

fn without_spaced_comment(text: &str) -> &str {
    let before = text.match_indices([';', '#']).map(|(at, _)| &text[..at]);
    before.into_iter().find(|before| before.ends_with(char::is_whitespace)).unwrap_or(text).trim()
}

fn is_blank(text: &str) -> bool {
    without_comment(text).is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(line: &str) -> Entry {
        parse(format!("[global]\r\n{line}\r\n").as_bytes()).unwrap().remove(0).entries.remove(0)
    }

    #[test]
    fn a_password_reads_the_same_bare_and_in_either_quote() {
        for (written, password) in [
            (r"p#a;s\n", r"p#a;s\n"),
            (r"#pass ; ours", "#pass"),
            (r#""p#a;s\n" # ours"#, r"p#a;s\n"),
            (r#""p#a;s\\n""#, r"p#a;s\n"),
            (r"'p #a;s\'", r"p #a;s\"),
            (r#""a\"b=c""#, r#"a"b=c"#),
            ("é", "é"),
        ] {
            assert_eq!(
                entry(&format!("Password = {written}")).password(),
                Ok(Password::new(password)),
                "{written}"
            );
        }
        assert_eq!(
            entry(r#"password = "pass\""#).password().unwrap_err().0,
            "line 2 has bad quoting in password"
        );
    }

    #[test]
    fn a_header_may_name_a_subsection() {
        let sections = parse("\u{feff}[ VirtualCenter \"[Fe80::1]\" ] ; ours\n[Global]".as_bytes()).unwrap();
        let names = Vec::from_iter(sections.iter().map(|section| (&*section.name, &*section.subsection)));
        assert_eq!(names, [("virtualcenter", "[Fe80::1]"), ("global", "")]);
        assert!(parse(b"[a \"b\" c]").is_err() && parse(b"[a \"b]").is_err());
    }

    #[test]
    fn flags_and_numbers_are_read_as_people_write_them() {
        let flags = ["a", "a ; b = c", "a = \"TRUE\"", "a=1", "a =", "a = Off"]
            .map(|line| entry(line).flag().unwrap());
        assert_eq!(flags, [true, true, true, true, false, false]);
        assert_eq!(entry("a = hush").flag().unwrap_err().0, "line 2: a must be true or false");
        assert_eq!(entry("port = \"443\" # usual").number(), Ok(443u16));
        assert!(entry("port = 70000").number::<u16>().is_err());
    }
}
