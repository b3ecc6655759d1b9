//! No text may panic or exhaust the stack, and a refusal says what is wrong and where.

use kerolox_selector::{MAX_NESTING_DEPTH, MAX_NUMBER_BYTES, MAX_TEXT_BYTES, Selector};

#[test]
fn refusals_say_what_and_where() {
    for (text, message) in [
        ("a = 'b", "unclosed string at byte 4"),
        ("a ≠ 1", "unexpected character '≠' at byte 2"),
        ("a = 1 AND 2", "expected a condition at byte 10"),
        ("a BETWEEN 1 OR 2", "expected AND at byte 12"),
    ] {
        assert_eq!(Selector::parse(text).unwrap_err().to_string(), message);
    }
}

#[test]
fn limits_are_exact() {
    let padded = |length: usize| Selector::parse(&format!("a{}", " ".repeat(length - 1)));
    assert!(padded(MAX_TEXT_BYTES).is_ok());
    assert!(padded(MAX_TEXT_BYTES + 1).is_err());
    for (open, close) in [("(", ")"), ("NOT ", ""), ("(a OR TRUE AND a = ", " CONTAINS 'x')")] {
        let nested =
            |depth| Selector::parse(&format!("{}a{}", open.repeat(depth), close.repeat(depth)));
        assert!(!nested(MAX_NESTING_DEPTH).unwrap().matches(|_| None));
        assert!(nested(MAX_NESTING_DEPTH + 1).unwrap_err().to_string().contains("nesting"));
    }
}

#[test]
fn long_chains_fit_a_small_stack() {
    for link in [" OR a", " AND a", "=a", " IS NULL", " CONTAINS 'x'", " AND NOT a"] {
        let text = format!("a{}", link.repeat((MAX_TEXT_BYTES - 1) / link.len()));
        let run = move || Selector::parse(&text).unwrap().matches(|_| None);
        std::thread::Builder::new().stack_size(64 * 1024).spawn(run).unwrap().join().unwrap();
    }
}

#[test]
fn random_text_never_panics() {
    let pieces: Vec<_> = "a|b|a|b| | |=|<>|<|>=|(|)|,|+|-|--|\n|/*|*/|'|'x'|é|0|7|.|e|L|\
        9223372036854775807| AND | OR | NOT | IN | IS | NULL | TRUE | BETWEEN | CONTAINS "
        .split('|')
        .collect();
    let values: [&[u8]; 7] = [b"", b"7", b"-", b".f", b"NaN", b"true", b"\xff"];
    let mut random = fastrand::Rng::with_seed(92);
    let mut accepted = 0;
    for _ in 0..50_000 {
        let text: String =
            (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        if let Ok(selector) = Selector::parse(&text) {
            let value = random.choice(values);
            selector.matches(|name| value.filter(|_| name == b"a"));
            accepted += 1;
        }
    }
    assert!(accepted > 1000, "only {accepted} texts were evaluated");
}

#[test]
fn a_value_past_the_limit_is_not_a_number() {
    for text in ["a = 7", "a > 6.5", "a >= a"] {
        let matches = |width: usize| {
            let value = format!("{:0width$}", 7);
            Selector::parse(text).unwrap().matches(|_| Some(value.as_bytes()))
        };
        assert!(matches(MAX_NUMBER_BYTES) && !matches(MAX_NUMBER_BYTES + 1));
    }
}
