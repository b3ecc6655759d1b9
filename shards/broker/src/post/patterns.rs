//! Patterns for keys of dotted words, where `*` is any word and `#` is any number of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

/// A tree of words, so a key is compared only with the patterns that share its beginning.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Patterns {
    /// Those that end here.
    patterns: BTreeSet<Arc<str>>,
    takes_any_words: bool,
    next: HashMap<Box<str>, Patterns>,
}

/// An empty key has none.
fn words(key: &str) -> impl Iterator<Item = &str> {
    key.split('.').filter(|_| !key.is_empty())
}

/// A `#` after another adds nothing.
fn steps(pattern: &str) -> impl Iterator<Item = &str> {
    let mut last = "";
    words(pattern).filter(move |&word| std::mem::replace(&mut last, word) != "#" || word != "#")
}

impl Patterns {
    pub fn insert(&mut self, pattern: &Arc<str>) {
        let end = steps(pattern).fold(self, |node, word| {
            let new = || Self { takes_any_words: word == "#", ..Self::default() };
            node.next.entry(word.into()).or_insert_with(new)
        });
        end.patterns.insert(pattern.clone());
    }

    pub fn remove(&mut self, pattern: &str) {
        self.remove_words(pattern, &mut steps(pattern));
    }

    fn remove_words<'a>(&mut self, pattern: &str, words: &mut impl Iterator<Item = &'a str>) {
        let Some(word) = words.next() else {
            self.patterns.remove(pattern);
            return;
        };
        let Some(next) = self.next.get_mut(word) else { return };
        next.remove_words(pattern, words);
        if next.patterns.is_empty() && next.next.is_empty() {
            self.next.remove(word);
        }
    }

    /// It follows every path at once, so no number of wildcards makes it backtrack.
    pub fn matching(&self, key: &str) -> impl Iterator<Item = &Arc<str>> + use<'_> {
        let (mut reached, mut next) = (Vec::new(), Vec::new());
        self.enter(&mut reached);
        for word in words(key) {
            for node in reached.drain(..) {
                next.extend(node.takes_any_words.then_some(node));
                let taking = [word, "*"].into_iter().filter_map(|word| node.next.get(word));
                taking.for_each(|it| it.enter(&mut next));
            }
            next.sort_unstable_by_key(|&node| std::ptr::from_ref(node));
            next.dedup_by_key(|node| std::ptr::from_ref(*node));
            std::mem::swap(&mut reached, &mut next);
        }
        reached.into_iter().flat_map(|node| &node.patterns)
    }

    /// With the nodes that it leads to by no word at all.
    fn enter<'a>(&'a self, reached: &mut Vec<&'a Self>) {
        reached.extend(std::iter::successors(Some(self), |node| node.next.get("#")));
    }
}

#[test]
fn the_tree_agrees_with_plain_backtracking() {
    fn matches(pattern: &[&str], key: &[&str]) -> bool {
        match (pattern, key) {
            (["#", rest @ ..], _) => (0..=key.len()).any(|taken| matches(rest, &key[taken..])),
            ([word, rest @ ..], [own, key @ ..]) => ["*", own].contains(word) && matches(rest, key),
            _ => pattern.is_empty() && key.is_empty(),
        }
    }
    let mut random = fastrand::Rng::with_seed(1);
    let mut any = || {
        let length = random.usize(..5);
        Vec::from_iter((0..length).map(|_| ["a", "b", "", "*", "#"][random.usize(..5)])).join(".")
    };
    let mut all = BTreeSet::from_iter((0..300).map(|_| Arc::<str>::from(any())));
    let mut tree = Patterns::default();
    all.iter().for_each(|pattern| tree.insert(pattern));
    all.extract_if(.., |pattern| pattern.len() % 3 == 0).for_each(|pattern| tree.remove(&pattern));
    for key in (0..500).map(|_| any()) {
        let is_wanted =
            |it: &&Arc<str>| matches(&Vec::from_iter(words(it)), &Vec::from_iter(words(&key)));
        let mut found = Vec::from_iter(tree.matching(&key));
        found.sort();
        assert_eq!(found, Vec::from_iter(all.iter().filter(is_wanted)), "{key}");
    }
    all.iter().for_each(|pattern| tree.remove(pattern));
    assert_eq!(tree, Patterns::default());
}
