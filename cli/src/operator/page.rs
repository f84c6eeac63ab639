//! Output. Every text passes through here, since names and messages come from tenants and clouds.

use std::io::{ErrorKind, Write, stdout};

use anyhow::{Context, Result};
use hawser_controller::inspect::printable;
use hawser_provider::{Size, redact};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

pub(super) const NONE: &str = "-";
const GAP: &str = "   ";

/// Paragraphs, with a blank line between them.
#[derive(Default)]
pub(super) struct Page(String);

impl Page {
    pub(super) fn paragraph(&mut self) -> &mut Self {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
        self
    }

    pub(super) fn line(&mut self, text: impl AsRef<str>) -> &mut Self {
        self.0.push_str(printable(text.as_ref()).trim_end());
        self.0.push('\n');
        self
    }

    /// A paragraph, unless there are no items.
    pub(super) fn list(&mut self, heading: &str, items: impl IntoIterator<Item = impl AsRef<str>>) {
        for (position, item) in items.into_iter().enumerate() {
            if position == 0 {
                self.paragraph().line(heading);
            }
            self.line(format!("  {}", item.as_ref()));
        }
    }

    pub(super) fn unread(&mut self, unread: &[String]) {
        self.list("Not read, so this is incomplete:", unread);
    }

    /// Nothing, if there are no rows.
    pub(super) fn table<const N: usize>(
        &mut self,
        head: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> &mut Self {
        let body = rows.into_iter().map(|row| row.map(|cell| printable(&cell)));
        let rows = Vec::from_iter([head.map(String::from)].into_iter().chain(body));
        let widths: [usize; N] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max)
        });
        for row in rows.iter().filter(|_| rows.len() > 1) {
            let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
            self.0.push_str(Vec::from_iter(cells).join(GAP).trim_end());
            self.0.push('\n');
        }
        self
    }

    pub(super) fn json(&mut self, report: &impl Serialize) -> Result<()> {
        self.0 = format!("{:#}\n", redacted(serde_json::to_value(report)?));
        Ok(())
    }

    pub(super) fn yaml(&mut self, values: &impl Serialize, indent: &str) -> Result<()> {
        for line in serde_saphyr::to_string(values)?.lines() {
            self.line(format!("{indent}{line}"));
        }
        Ok(())
    }

    pub(super) fn text(&self) -> String {
        format!("{}\n", self.0.trim_end_matches('\n'))
    }

    pub(super) fn print(&self) -> Result<()> {
        print(&self.text())
    }
}

/// A reader that has had enough, such as `head`, is no failure.
pub(crate) fn print(text: &str) -> Result<()> {
    match stdout().write_all(text.as_bytes()).and_then(|()| stdout().flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write the output"),
    }
}

fn redacted(value: Value) -> Value {
    match value {
        Value::String(text) => redact(&text).into(),
        Value::Array(items) => items.into_iter().map(redacted).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, value)| (key, redacted(value))).collect(),
        other => other,
    }
}

/// A variant as JSON spells it.
pub(super) fn word(variant: impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|value| value.as_str().map(Into::into)).unwrap_or_default()
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    let plural = if noun.ends_with('s') { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { plural })
}

pub(super) fn size(bytes: Option<u64>) -> String {
    bytes.map_or_else(|| NONE.into(), |bytes| Size::from_bytes(bytes).to_string())
}

/// In the largest unit of which there are two, much as kubectl has it.
pub(super) fn age(since: Option<Timestamp>, now: Timestamp) -> String {
    let Some(seconds) = since.map(|since| now.duration_since(since).as_secs().max(0)) else {
        return NONE.into();
    };
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (unit, letter) = units.into_iter().find(|(unit, _)| seconds >= 2 * unit).unwrap_or((1, 's'));
    format!("{}{letter}", seconds / unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_stays_aligned_and_steers_no_terminal() {
        let mut page = Page::default();
        page.table(["A", "B"], [["é\u{1b}[2J".into(), "1".into()], ["x\ny".into(), String::new()]]);
        page.paragraph().table(["EMPTY"], []);
        assert_eq!(page.text(), "A       B\né [2J   1\nx y\n");
    }

    #[test]
    fn an_age_is_short_and_never_negative() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let ages = [-5, 119, 120, 7200, 400_000].map(|now| age(Some(at(0)), at(now)));
        assert_eq!(ages, ["0s", "119s", "2m", "2h", "4d"]);
    }
}
