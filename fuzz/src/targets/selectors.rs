//! SQL92 filters obey the laws of logic, and their limits. The input is a filter, a zero byte, and
//! the properties of a message.

use kerolox_selector::{MAX_NESTING_DEPTH, MAX_TEXT_BYTES, Selector};
use kerolox_wire::properties;

pub fn check(input: &[u8]) {
    let mut parts = input.splitn(2, |&byte| byte == 0);
    let text = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let message = parts.next().unwrap_or_default();
    let verdict = |text: &str| {
        let selector = Selector::parse(text).ok()?;
        Some(selector.matches(|name| properties::get(message, name)))
    };

    let plain = verdict(&text);
    assert!(text.len() <= MAX_TEXT_BYTES || plain.is_none());
    // What follows adds some text and two levels of nesting.
    if text.len() > MAX_TEXT_BYTES / 4 {
        return;
    }
    assert_eq!(verdict(&format!(" /* ( */ -- '\n{text}")), plain);
    let depth = MAX_NESTING_DEPTH + 1;
    assert_eq!(verdict(&format!("{}{text}{}", "(".repeat(depth), ")".repeat(depth))), None);

    // Text after a complete condition is ignored, and the laws need one that was read to its end.
    let Some(matches) = plain else { return };
    let is_whole = verdict(&format!("{text} AND")).is_none();
    let can_nest = verdict(&format!("+({text})")).is_some();
    if !is_whole || !can_nest {
        return;
    }
    assert_eq!(verdict(&format!("({text})")), plain);
    assert_eq!(verdict(&format!("({text}) OR FALSE")), plain);
    assert_eq!(verdict(&format!("TRUE AND ({text})")), plain);
    assert_eq!(verdict(&format!("({text}) AND FALSE")), Some(false));
    if matches {
        assert_eq!(verdict(&format!("NOT ({text})")), Some(false));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut message = Vec::new();
    for (name, value) in [("a", "7"), ("b", "it's"), ("c", " -1.5e3f"), ("d", "true"), ("e", "NaN")]
    {
        properties::push(&mut message, name.as_bytes(), value.as_bytes());
    }
    let filters = [
        "a > 5 AND (b IN ('x', 'it''s') OR z IS NOT NULL)",
        "a NOT BETWEEN -2147483648 AND 9223372036854775807L or c <= .5E+1",
        "NOT (d = TRUE) OR d <> FALSE /* why */ AND e >= c -- rest\n OR NULL IS NULL",
        "b CONTAINS 't''' AND b NOT STARTSWITH '订' AND b ENDSWITH 's' AND +a < 8",
        &format!("{}a = 7{}", "(".repeat(MAX_NESTING_DEPTH), ")".repeat(MAX_NESTING_DEPTH)),
    ];
    filters.map(|filter| [filter.as_bytes(), &[0], &message].concat()).into()
}
