//! Seeded damage to valid text, which reaches further into a parser than random text does.

/// What has a meaning in a URL, a filter, a path, a number, a template or a terminal, and some that has none.
const PARTS: [&str; 36] = [
    "",
    "/",
    "..",
    "/../",
    ".",
    "?",
    "#",
    "%2F",
    "&",
    "=",
    ",",
    "*",
    "|",
    "\"",
    "\\",
    "<",
    " ",
    "\n",
    "\0",
    "-",
    "_",
    ":",
    "@",
    "0",
    "7",
    "a",
    "b",
    "Z",
    "é",
    "İ",
    "\u{202e}",
    "💾",
    "{{",
    "${",
    "4294967306",
    "99999999999999999999",
];

/// `count` texts, each up to two edits away from `valid`.
pub(crate) fn mangled(valid: &str, count: usize) -> impl Iterator<Item = String> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..count).map(move |_| {
        let mut text = valid.to_owned();
        for _ in 0..rng.usize(1..=2) {
            let start = text.floor_char_boundary(rng.usize(..=text.len()));
            let end = text.ceil_char_boundary(start + rng.choice([0, 0, 1, 3, 1000]).unwrap());
            text.replace_range(start..end, rng.choice(PARTS).unwrap());
        }
        text
    })
}

/// Whether `text` means only itself in a URL's path, a filter or a file's path.
pub(crate) fn is_inert(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || "/-_.:()".contains(c))
        && !text.contains("//")
        && text.split('/').all(|part| part != "." && part != "..")
}
