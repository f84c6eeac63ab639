use std::process::ExitCode;

/// `docs/commands.md` lists these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    Failure = 1,
    Usage = 2,
    /// Something is in the way, or wrong.
    Findings = 3,
    /// Nothing is wrong in what could be read, or some work is left.
    Incomplete = 4,
    WentBack = 5,
}

impl Exit {
    pub(crate) fn of_report(has_findings: bool, unread: &[String]) -> Self {
        match (has_findings, unread.is_empty()) {
            (true, _) => Self::Findings,
            (false, false) => Self::Incomplete,
            (false, true) => Self::Success,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
