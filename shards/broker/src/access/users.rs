//! Users and their rules, as the catalog keeps them.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashMap;
use rkyv::{Archive, Deserialize, Serialize};

use super::{Actions, Kind, Rule};
use crate::Error;

const MAX_USERS: usize = 10_000;
const MAX_RULES: usize = 2_048;
const MAX_RULES_IN_ALL: usize = 200_000;
const MAX_TEXT_BYTES: usize = 255;

#[derive(Clone, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct User {
    pub name: Arc<str>,
    /// As it was given, since checking a signature takes the secret itself.
    pub secret: String,
    pub is_super: bool,
    pub is_enabled: bool,
    /// In order of precedence.
    rules: Vec<Rule>,
}

impl User {
    pub fn new(name: &str, secret: &str) -> Self {
        let (name, secret) = (name.into(), secret.to_owned());
        Self { name, secret, is_super: false, is_enabled: true, rules: Vec::new() }
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// It takes the place of any rule with the same pattern.
    pub fn put_rule(&mut self, rule: Rule) {
        self.remove_rules(|old| (&old.pattern, old.is_default) == (&rule.pattern, rule.is_default));
        let place = self.rules.partition_point(|old| old.precedence() <= rule.precedence());
        self.rules.insert(place, rule);
    }

    pub fn remove_rules(&mut self, chosen: impl Fn(&Rule) -> bool) {
        self.rules.retain(|rule| !chosen(rule));
    }

    pub fn may_be_named(name: &str) -> bool {
        // HTTP's login has no way to write a colon in a name.
        is_text(name) && !name.contains([':', ' '])
    }

    /// An error finishes a sentence about the user.
    pub fn check(&self) -> Result<(), &'static str> {
        if !Self::may_be_named(&self.name) {
            return Err(
                "needs a name of 1 to 255 bytes, with no colon, space or control character",
            );
        }
        is_text(&self.secret)
            .then_some(())
            .ok_or("needs a password of 1 to 255 bytes, with no control character")
    }

    #[inline]
    pub(super) fn is_granted(
        &self,
        actions: Actions,
        kind: Kind,
        name: &str,
        from: IpAddr,
    ) -> bool {
        let deciding =
            |action| self.rules.iter().find(|rule| rule.applies(action, kind, name, from));
        actions.each().filter_map(deciding).any(|rule| rule.allows)
    }
}

fn is_text(text: &str) -> bool {
    (1..=MAX_TEXT_BYTES).contains(&text.len()) && !text.contains(char::is_control)
}

impl fmt::Debug for User {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("User").field("name", &self.name).finish_non_exhaustive()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Users {
    by_name: HashMap<Arc<str>, Arc<User>>,
    rule_count: usize,
    bound_rule_count: usize,
}

impl Users {
    /// For the work of one request.
    pub const MAX_RULES: usize = MAX_RULES;

    #[inline]
    pub fn get(&self, name: &str) -> Option<&Arc<User>> {
        self.by_name.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<User>> {
        self.by_name.values()
    }

    /// Whether any rule depends on where a request comes from.
    pub fn depend_on_addresses(&self) -> bool {
        self.bound_rule_count > 0
    }

    /// `None` deletes.
    pub fn set(&mut self, name: &Arc<str>, user: Option<Arc<User>>) {
        let counts = |user: Option<&Arc<User>>| {
            let rules = user.map_or(&[][..], |user| &user.rules);
            (rules.len(), rules.iter().filter(|rule| rule.sources().next().is_some()).count())
        };
        let (old, new) = (counts(self.by_name.remove(name).as_ref()), counts(user.as_ref()));
        self.rule_count = self.rule_count + new.0 - old.0;
        self.bound_rule_count = self.bound_rule_count + new.1 - old.1;
        self.by_name.extend(user.map(|user| (name.clone(), user)));
    }

    pub(crate) fn admit(&self, user: &User) -> Result<(), Error> {
        user.check().map_err(|problem| Error::Invalid(format!("a user {problem}")))?;
        let old = self.get(&user.name);
        let rule_count = self.rule_count + user.rules.len() - old.map_or(0, |old| old.rules.len());
        let limits = [
            (self.by_name.len() + usize::from(old.is_none()), MAX_USERS, "users"),
            (user.rules.len(), MAX_RULES, "rules for each user"),
            (rule_count, MAX_RULES_IN_ALL, "rules"),
        ];
        let passed = limits.into_iter().find(|(count, limit, _)| count > limit);
        passed.map_or(Ok(()), |(_, limit, what)| Err(Error::TooMany { what, limit }))
    }
}

#[test]
fn the_most_exact_rule_decides_and_nothing_is_granted_without_one() {
    let rules = [
        ("*", "Get", true, false, None),
        ("Topic:*", "All", true, true, None),
        ("Topic:eu-*", "Pub", true, false, None),
        ("Topic:eu-secret*", "All", false, false, None),
        ("Topic:eu-secret-menu", "Pub", true, false, Some("10.0.0.0/8")),
        ("Topic:menu", "Pub", false, false, None),
        ("Group:billing", "Sub", true, false, Some("::1")),
    ];
    let cases = [
        (Actions::PUB, Kind::Topic, "eu-orders", "192.0.2.1", true),
        (Actions::DELETE, Kind::Topic, "eu-orders", "192.0.2.1", true),
        (Actions::GET, Kind::Topic, "eu-secrets", "192.0.2.1", false),
        (Actions::PUB, Kind::Topic, "eu-secret-menu", "10.1.2.3", true),
        (Actions::PUB, Kind::Topic, "eu-secret-menu", "11.1.2.3", false),
        (Actions::PUB, Kind::Topic, "menu", "::1", false),
        (Actions::PUB | Actions::SUB, Kind::Topic, "menu", "::1", true),
        (Actions::SUB, Kind::Group, "billing", "::1", true),
        (Actions::SUB, Kind::Group, "billing2", "::1", false),
        (Actions::SUB | Actions::GET, Kind::Group, "other", "::1", true),
        (Actions::UPDATE, Kind::Cluster, "eu-orders", "::1", false),
    ];
    for seed in 0..20 {
        let (mut rules, mut user) = (rules, User::new("alice", "secret"));
        fastrand::Rng::with_seed(seed).shuffle(&mut rules);
        for (pattern, action, allows, is_default, source) in rules {
            let actions = Actions::parse(&[action.to_owned()]).unwrap();
            let rule = Rule { is_default, ..Rule::new(pattern.parse().unwrap(), actions, allows) };
            assert_eq!(rule.pattern.to_string(), pattern);
            user.put_rule(rule.only_from(&Vec::from_iter(source.map(String::from))).unwrap());
        }
        for (actions, kind, name, from, expected) in cases {
            assert_eq!(
                user.is_granted(actions, kind, name, from.parse().unwrap()),
                expected,
                "{name}"
            );
        }
    }
}
