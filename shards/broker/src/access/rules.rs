//! One grant or denial, and its text as RocketMQ writes it.

use std::cmp::Reverse;
use std::fmt;
use std::net::IpAddr;
use std::ops::BitOr;
use std::str::FromStr;

use ipnet::IpNet;
use rkyv::{Archive, Deserialize, Serialize};

const MAX_NAME_BYTES: usize = 255;
const MAX_SOURCES: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Actions(u8);

impl Actions {
    pub const PUB: Self = Self(1);
    pub const SUB: Self = Self(2);
    pub const CREATE: Self = Self(4);
    pub const UPDATE: Self = Self(8);
    pub const DELETE: Self = Self(16);
    pub const GET: Self = Self(32);
    pub const LIST: Self = Self(64);
    const ALL: Self = Self(127);
    const NAMES: [&str; 7] = ["Pub", "Sub", "Create", "Update", "Delete", "Get", "List"];

    pub const fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn parse(names: &[String]) -> Result<Self, String> {
        let one = |name: &str| {
            let bit = Self::NAMES.iter().position(|known| known.eq_ignore_ascii_case(name));
            let all = name.eq_ignore_ascii_case("All").then_some(Self::ALL);
            bit.map(|bit| Self(1 << bit)).or(all).ok_or_else(|| {
                format!("{name:?} is not an action: write All, {}", Self::NAMES.join(", "))
            })
        };
        let all =
            names.iter().try_fold(Self(0), |all, name| one(name.trim()).map(|one| all | one))?;
        (all.0 > 0).then_some(all).ok_or_else(|| "a rule needs an action".to_owned())
    }

    pub(super) fn each(self) -> impl Iterator<Item = Self> {
        (0..Self::NAMES.len()).map(|bit| Self(1 << bit)).filter(move |one| one.0 & self.0 != 0)
    }

    pub fn names(self) -> Vec<&'static str> {
        let named = Self::NAMES.into_iter().enumerate().filter(|(bit, _)| self.0 >> bit & 1 == 1);
        if self == Self::ALL { vec!["All"] } else { named.map(|(_, name)| name).collect() }
    }
}

impl BitOr for Actions {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.or(other)
    }
}

impl fmt::Display for Actions {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.names().join(" or "))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Kind {
    Cluster,
    Topic,
    Group,
}

/// `Topic:orders`, `Group:billing-*`, `Topic:*` or `*`.
#[derive(Debug, Clone, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Pattern {
    kind: Option<Kind>,
    name: String,
    is_prefix: bool,
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || {
            format!("{text:?} is not a resource, such as Topic:orders, Group:eu-*, Cluster:* or *")
        };
        let (name, is_prefix) = text.strip_suffix('*').map_or((text, false), |start| (start, true));
        if text == "*" {
            return Ok(Self { kind: None, name: String::new(), is_prefix });
        }
        let (kind, name) = name.split_once(':').ok_or_else(invalid)?;
        let is_named = |known: &Kind| format!("{known:?}").eq_ignore_ascii_case(kind);
        let kind = [Kind::Cluster, Kind::Topic, Kind::Group].into_iter().find(is_named);
        let is_valid = (is_prefix || !name.is_empty())
            && name.len() <= MAX_NAME_BYTES
            && name.trim() == name
            && !name.contains(|c: char| c == '*' || c.is_control());
        let kind = kind.filter(|_| is_valid).ok_or_else(invalid)?;
        Ok(Self { kind: Some(kind), name: name.to_owned(), is_prefix })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.kind.iter().try_for_each(|kind| write!(out, "{kind:?}:{}", self.name))?;
        out.write_str(if self.is_prefix { "*" } else { "" })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Rule {
    pub pattern: Pattern,
    pub actions: Actions,
    pub allows: bool,
    /// It counts only where no other rule applies.
    pub is_default: bool,
    /// Networks, each with the length of its prefix. With none, it applies from anywhere.
    pub(super) sources: Vec<(IpAddr, u8)>,
}

impl Rule {
    pub fn new(pattern: Pattern, actions: Actions, allows: bool) -> Self {
        Self { pattern, actions, allows, is_default: false, sources: Vec::new() }
    }

    /// Each is an address, or a network as in `10.0.0.0/8`.
    pub fn only_from(self, sources: &[String]) -> Result<Self, String> {
        if sources.len() > MAX_SOURCES {
            return Err(format!("a rule has at most {MAX_SOURCES} sources"));
        }
        let parse = |text: &str| {
            let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
            let network = network.map_err(|_| {
                format!("{text:?} is not an address, or a network such as 10.0.0.0/8")
            })?;
            Ok((network.addr(), network.prefix_len()))
        };
        let sources =
            sources.iter().map(|text| parse(text.trim())).collect::<Result<_, String>>()?;
        Ok(Self { sources, ..self })
    }

    pub fn sources(&self) -> impl Iterator<Item = IpNet> {
        self.sources.iter().filter_map(|&(address, length)| IpNet::new(address, length).ok())
    }

    #[inline]
    pub(super) fn applies(&self, actions: Actions, kind: Kind, name: &str, from: IpAddr) -> bool {
        let Pattern { kind: own_kind, name: own_name, is_prefix } = &self.pattern;
        self.actions.0 & actions.0 != 0
            && own_kind.is_none_or(|own| own == kind)
            && if *is_prefix { name.starts_with(own_name) } else { name == own_name }
            && (self.sources.is_empty() || self.sources().any(|network| network.contains(&from)))
    }

    /// Of the rules that apply, the least decides: the most exact, and of equals a denial.
    pub(super) fn precedence(&self) -> impl Ord + use<> {
        let Pattern { kind, name, is_prefix } = &self.pattern;
        (self.is_default, kind.is_none(), *is_prefix, Reverse(name.len()), self.allows)
    }
}
