//! A tag expression loses nothing but bars and padding, and its tags can be listed again.

use kerolox_wire::pull;

pub fn check(input: &[u8]) {
    let expression = String::from_utf8_lossy(input);
    let tags: Vec<_> = pull::tags(&expression).collect();
    if expression.trim_ascii() == "*" {
        return assert!(tags.is_empty());
    }
    let is_padding = |character| character <= ' ';
    for tag in &tags {
        assert!(!tag.is_empty() && !tag.contains("||"));
        assert!(!tag.starts_with(is_padding) && !tag.ends_with(is_padding));
    }
    let substance = |text: &str| text.replace(|c| c == '|' || is_padding(c), "");
    assert_eq!(substance(&tags.concat()), substance(&expression));

    // The last bars keep a tag named `*` from standing alone.
    let listed = tags.join(" || ") + " ||";
    assert_eq!(pull::tags(&listed).collect::<Vec<_>>(), tags);
}

pub fn seeds() -> Vec<Vec<u8>> {
    ["*", "paid || shipped", " 订单||a b\t|| * "].map(Vec::from).into()
}
