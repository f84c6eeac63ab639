//! `why`, `status` and `audit`. Each test puts many situations in one control plane.

mod audit;
mod expectation;
mod laptop;
mod why;

/// The cells of the first line of a table that has all of `words` as cells.
fn row<'a>(output: &'a str, words: &[&str]) -> Vec<&'a str> {
    let cells = |line: &'a str| Vec::from_iter(line.split("   ").map(str::trim).filter(|it| !it.is_empty()));
    let found = output.lines().map(cells).find(|cells| words.iter().all(|word| cells.contains(word)));
    found.unwrap_or_else(|| panic!("no row has {words:?}:\n{output}"))
}
