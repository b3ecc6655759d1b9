//! Telling cases, each with the outcome that Apache RocketMQ 5.5.1 gives.

use kerolox_selector::Selector;

const PROPERTIES: &[(&str, &str)] = &[
    ("five", "5"),
    ("ten", "10"),
    ("half", "0.5"),
    ("big", "3000000000"),
    ("padded", " 2.5f "),
    ("nan", "-NaN"),
    ("inf", "inf"),
    ("yes", "True"),
    ("word", "it's"),
];

#[derive(Debug, PartialEq)]
enum Outcome {
    True,
    False,
    Unknown,
    Fails,
    Refused,
}
use Outcome::*;

const CASES: &[(&str, Outcome)] = &[
    // Text takes the type of the literal.
    ("five = 5", True),
    ("five = 5.", True),
    ("five = '5.0'", False),
    ("half < 1", Fails),
    ("half < .1e1", True),
    ("big > 1L", Fails),
    ("big > 2147483648", True),
    ("ten > five", True),
    ("word > five", Fails),
    ("padded = 2.5", True),
    ("nan > 1e308", True),
    ("inf > 1.0", Fails),
    ("-five = -5", Unknown),
    ("yes = TRUE", True),
    ("word = FALSE", True),
    ("TRUE = yes", Fails),
    ("yes", False),
    // Missing properties and three-valued logic.
    ("gone", Unknown),
    ("gone <> 5", Unknown),
    ("5 <> gone", True),
    ("gone = lost", True),
    ("gone IS NULL AND five IS NOT NULL", True),
    ("gone > 1 IS NULL", True),
    ("gone > 1 OR TRUE", True),
    ("gone > 1 AND FALSE", False),
    ("NULL AND TRUE", Unknown),
    ("word > 1 OR TRUE", Fails),
    ("TRUE OR word > 1", True),
    ("TRUE OR TRUE AND FALSE", True),
    ("NOT five = 6", False),
    // Ranges, lists and searches.
    ("five BETWEEN 5 AND ten", True),
    ("five BETWEEN 6 AND word", False),
    ("five BETWEEN gone AND 9", Unknown),
    ("five BETWEEN 9 AND 1", Refused),
    ("five BETWEEN 9 AND -1", False),
    ("five NOT BETWEEN 9 AND 1", True),
    ("word IN ('z', 'y', 'it''s')", True),
    ("five NOT IN ('5')", False),
    ("gone NOT IN ('5')", Unknown),
    ("word CONTAINS 't'''", True),
    ("word STARTSWITH 'It'", False),
    ("word NOT ENDSWITH 'it'", True),
    ("gone NOT CONTAINS 'x'", False),
    ("word CONTAINS ''", False),
    ("word NOT CONTAINS ''", False),
    // Spelling, and text after a complete condition.
    ("FIVE is Null", True),
    ("five /* c */ = -- d\n 5", True),
    ("five = --5", True),
    ("five = 5 && ten = 1", Refused),
    ("five = 5) AND ten = 1", True),
    ("five = 5 ten = 1", True),
    ("five > 09", True),
    ("five = 5 LIKE 'x'", True),
    ("word NOT LIKE 'it%'", Refused),
    ("", Refused),
    ("5", Refused),
    ("a.b = 1", Refused),
    ("five != 1", Refused),
    ("five > 0.0", Refused),
    ("five < 1e999", Refused),
    ("five > -9223372036854775808", Refused),
    ("five > '1'", Refused),
    ("five = NULL", Refused),
    ("five IN (5)", Refused),
    ("'5' IN ('5')", Refused),
    ("TRUE = 1", Refused),
    ("1 = TRUE", False),
    ("1 < five < 9", Refused),
];

fn outcome(text: &str) -> Outcome {
    let property = |name: &[u8]| {
        PROPERTIES.iter().find(|(key, _)| key.as_bytes() == name).map(|(_, value)| value.as_bytes())
    };
    let Ok(selector) = Selector::parse(text) else { return Refused };
    // `matches` hides why a message is passed over, and enclosing the filter brings that out.
    let holds = |text: String| Selector::parse(&text).unwrap().matches(property);
    if selector.matches(property) {
        True
    } else if holds(format!("NOT ({text})")) {
        False
    } else if holds(format!("({text}) IS NULL")) {
        Unknown
    } else {
        Fails
    }
}

#[test]
fn outcomes_are_apaches() {
    for (text, expected) in CASES {
        assert_eq!(outcome(text), *expected, "{text}");
    }
}
