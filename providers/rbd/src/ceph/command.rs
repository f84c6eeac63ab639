//! A command's arguments, and what its ending means.

use std::{fmt::Display, io};

use hawser_provider::{Action, Budget, Effect, Error, ErrorClass, redact};
use rustix::io::Errno;

use crate::Output;

/// Ceph has no rate limit. What holds us back is the number of programs that run at once.
const BUDGET: Budget = Budget { bucket: "commands", burst: 1000, per_second: 500.0 };
const LONGEST_CAUSE: usize = 300;

pub(super) struct Command {
    /// Its name is the program and the subcommand.
    pub(super) action: Action,
    options: Vec<String>,
    operands: Vec<String>,
}

impl Command {
    pub(super) fn read(name: &'static str) -> Self {
        let action = Action { name, effect: Effect::Read, budget: BUDGET };
        Self { action, options: Vec::new(), operands: Vec::new() }
    }

    pub(super) fn change(name: &'static str) -> Self {
        let mut command = Self::read(name);
        command.action.effect = Effect::Change;
        command
    }

    pub(super) fn flag(mut self, name: &str) -> Self {
        self.options.push(format!("--{name}"));
        self
    }

    /// An empty value leaves it out.
    pub(super) fn option(self, name: &str, value: impl Display) -> Self {
        match value.to_string().as_str() {
            "" => self,
            value => self.flag(&format!("{name}={value}")),
        }
    }

    pub(super) fn operand(mut self, operand: impl Display) -> Self {
        self.operands.push(operand.to_string());
        self
    }

    pub(super) fn program(&self) -> &'static str {
        self.action.name.split(' ').next().unwrap_or_default()
    }

    pub(super) fn args(&self, ceph_conf: &str, login: &[String]) -> Vec<String> {
        let quiet = ["--log-to-stderr=false", "--err-to-stderr=false"];
        let mut args = Vec::from_iter(self.action.name.split(' ').skip(1).chain(quiet).map(String::from));
        args.push(format!("--conf={ceph_conf}"));
        args.extend(login.iter().chain(&self.options).cloned());
        // `ceph` knows no `--`. Its operands are addresses, numbers and checked names.
        if self.program() != "ceph" && !self.operands.is_empty() {
            args.push("--".into());
        }
        args.extend(self.operands.iter().cloned());
        args
    }

    pub(super) fn judge(&self, Output { code, stdout, stderr }: Output) -> Result<Vec<u8>, Error> {
        let code = match code {
            Some(0) => return Ok(stdout),
            Some(code) => code,
            None => return Err(self.in_doubt("was killed")),
        };
        if self.program() == "rados" && stdout.starts_with(b"No such key:") {
            return Err(self.error(ErrorClass::NotFound, "found no such key"));
        }
        let said = last_line(&stderr);
        // `rados` exits with 1 for everything, and so does a program that dislikes its arguments.
        let number = if code == 1 { errno_in(&said) } else { Some(code) };
        let errno = number.filter(|number| (1..4096).contains(number)).map(Errno::from_raw_os_error);
        let what = format!(
            "failed: {said}{}",
            if code == 1 { String::new() } else { format!(" (exit code {code})") }
        );
        let is_unconnected = said.contains("couldn't connect") || said.contains("error connecting");
        let class = match errno {
            Some(Errno::PERM | Errno::ACCESS) => ErrorClass::Denied,
            _ if is_unconnected => ErrorClass::Unavailable,
            // A pool that is missing under its name may only have been renamed.
            Some(Errno::NOENT) if said.contains("error opening pool") => ErrorClass::Invalid,
            Some(Errno::NOENT) if means_absence(&said) => ErrorClass::NotFound,
            Some(Errno::EXIST | Errno::BUSY | Errno::NOTEMPTY | Errno::ROFS) => ErrorClass::Conflict,
            Some(Errno::INVAL | Errno::DOM | Errno::NOSYS | Errno::OPNOTSUPP | Errno::NXIO) => {
                ErrorClass::Invalid
            }
            Some(Errno::DQUOT | Errno::NOSPC) => ErrorClass::OverQuota,
            _ => return Err(self.in_doubt(what)),
        };
        let error = self.error(class, what);
        Err(match class {
            ErrorClass::Denied => error
                .advise("Check the Secret's user and key, and that the user has profile rbd for the pool"),
            _ => error,
        })
    }

    /// The runner failed.
    pub(super) fn broke(&self, error: &io::Error) -> Error {
        if error.kind() != io::ErrorKind::NotFound {
            return self.in_doubt(format!("failed: {error}"));
        }
        Error::unavailable(format!("cannot run {}: {error}", self.program()))
            .advise("Use an image that has Ceph's programs, which are in the package ceph-common")
    }

    pub(super) fn in_doubt(&self, what: impl Display) -> Error {
        let may_have_happened = self.action.effect == Effect::Change;
        Error { may_have_happened, ..self.error(ErrorClass::Unavailable, what) }
    }

    fn error(&self, class: ErrorClass, what: impl Display) -> Error {
        let subject = self.operands.first().map(|operand| format!(" {operand}")).unwrap_or_default();
        Error::new(class, format!("`{}{subject}` {what}", self.action.name))
    }
}

/// An exit code of 2 alone is not enough: Python's argument parser has it too.
fn means_absence(said: &str) -> bool {
    ["(2) No such file or directory", "Error ENOENT", "does not exist"]
        .iter()
        .any(|words| said.contains(words))
}

fn last_line(stderr: &[u8]) -> String {
    let text = String::from_utf8_lossy(stderr);
    let line = text.lines().map(str::trim).rfind(|line| !line.is_empty()).unwrap_or("it said nothing");
    let plain = |text: &str, most| String::from_iter(text.chars().filter(|it| !it.is_control()).take(most));
    plain(&redact(&plain(line, 4 * LONGEST_CAUSE)), LONGEST_CAUSE)
}

/// As in `error removing a>b: (2) No such file or directory`, or in the words of `ceph`.
fn errno_in(said: &str) -> Option<i32> {
    if said.starts_with("Error EPERM") || said.starts_with("[errno 1]") {
        return Some(Errno::PERM.raw_os_error());
    }
    said.rsplit_once(": (")?.1.split_once(')')?.0.parse().ok()
}

#[cfg(test)]
mod tests {
    use ErrorClass::{Conflict, Denied, Invalid, NotFound, Unavailable};

    use super::*;

    #[test]
    fn only_a_plain_answer_from_ceph_is_an_absence() {
        for (code, said, class, may_have_happened) in [
            (Some(2), "rbd: error opening image a: (2) No such file or directory", NotFound, false),
            (Some(1), "error removing rbd>a: (2) No such file or directory", NotFound, false),
            (Some(1), "error opening pool a: (2) No such file or directory", Invalid, false),
            (Some(1), "couldn't connect to cluster: (2) No such file or directory", Unavailable, false),
            (Some(13), "rbd: couldn't connect to the cluster!", Denied, false),
            (Some(1), "rbd: create error: (1) Operation not permitted", Denied, false),
            (Some(17), "rbd: create error: (17) File exists", Conflict, false),
            (Some(2), "usage: ceph", Unavailable, true),
            (Some(1), "a: (-99999) b", Unavailable, true),
            (None, "", Unavailable, true),
        ] {
            let output = Output { code, stdout: Vec::new(), stderr: said.into() };
            let error = Command::change("rbd rm").judge(output).unwrap_err();
            assert_eq!((error.class, error.may_have_happened), (class, may_have_happened), "{said}");
        }
    }
}
