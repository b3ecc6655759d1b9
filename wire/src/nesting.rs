//! The limit on JSON's nesting. serde_json has one of its own, but not for values that it skips.

/// How many arrays and objects may be open at once in a header or a body, counting the outermost.
/// Clients use fewer than ten.
pub const MAX_JSON_DEPTH: usize = 32;

/// Whether the value that `json` starts with passes the limit, inside `enclosing` others. It reads
/// no further than that value, or than the bracket that is one too many, and leaves every other
/// mistake for the parser to find.
pub(crate) fn is_too_deep(json: &[u8], enclosing: usize) -> bool {
    let (mut rest, mut depth) = (json.trim_ascii_start(), enclosing);
    while let Some(byte) = rest.split_off_first() {
        match byte {
            b'[' | b'{' if depth == MAX_JSON_DEPTH => return true,
            b'[' | b'{' => depth += 1,
            _ if depth == enclosing => break,
            b']' | b'}' if depth == enclosing + 1 => break,
            b']' | b'}' => depth -= 1,
            b'"' => rest = after_string(rest).unwrap_or_default(),
            _ => {}
        }
    }
    false
}

/// What follows a string whose opening quote has been read.
fn after_string(mut rest: &[u8]) -> Option<&[u8]> {
    loop {
        let stop = memchr::memchr2(b'"', b'\\', rest)?;
        if rest[stop] == b'"' {
            return Some(&rest[stop + 1..]);
        }
        rest = rest.get(stop + 2..)?;
    }
}
