//! Comments, which JSON lacks. The vendor reads the file as YAML and so allows `#`; editors offer the other two.

/// Puts spaces in place of `#`, `//` and `/* */` comments, so that an error's line and column stay true.
pub(super) fn blanked(json: &[u8]) -> Vec<u8> {
    let (mut text, mut at) = (json.to_vec(), 0);
    while at < json.len() {
        let rest = &json[at..];
        let comment = match rest {
            [b'#', ..] | [b'/', b'/', ..] => {
                rest.iter().position(|&byte| byte == b'\n').unwrap_or(rest.len())
            }
            [b'/', b'*', inside @ ..] => match inside.windows(2).position(|pair| pair == b"*/") {
                Some(length) => length + 4,
                None => break,
            },
            _ => 0,
        };
        text[at..at + comment].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        at += if rest[0] == b'"' { string_length(rest) } else { comment.max(1) };
    }
    text
}

/// With both its quotes.
fn string_length(text: &[u8]) -> usize {
    let mut at = 1;
    while let Some(byte) = text.get(at).filter(|byte| **byte != b'"') {
        at += if *byte == b'\\' { 2 } else { 1 };
    }
    at + 1
}
