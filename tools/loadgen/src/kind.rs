//! The kinds of message that can be sent, and the filters that pick some of them out.

use std::time::Duration;

use kerolox_wire::properties::{self, PGROUP, TAGS, TIMER_DELAY_MS, TRAN_MSG};
use kerolox_wire::pull::{SQL_EXPRESSION, TAG_EXPRESSION};

use crate::target::GROUP;

const COMMON_TAG: &str = "load";
const RARE_TAG: &str = "rare";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Delayed(Duration),
    /// A half message, and a one-way commit as soon as it is acknowledged.
    Transactional,
    /// One in this many of each queue's messages matches a [`Filter`].
    Filterable {
        one_in: u64,
    },
}

impl Kind {
    /// Whether a message gets its queue offset only after it has been acknowledged.
    pub(crate) fn is_held(self) -> bool {
        matches!(self, Self::Delayed(_) | Self::Transactional)
    }

    pub(crate) fn matches(self, sequence: u64, queues: u32) -> bool {
        let turn = || sequence / u64::from(queues);
        matches!(self, Self::Filterable { one_in } if turn().is_multiple_of(one_in))
    }

    pub(crate) fn write_properties(self, matching: bool, list: &mut Vec<u8>) {
        let mut push = |name, value: &str| properties::push(list, name, value.as_bytes());
        push(TAGS, if matching { RARE_TAG } else { COMMON_TAG });
        match self {
            Self::Plain => {}
            Self::Delayed(delay) => push(TIMER_DELAY_MS, &delay.as_millis().to_string()),
            Self::Transactional => {
                push(TRAN_MSG, "true");
                push(PGROUP, GROUP);
            }
            Self::Filterable { .. } => {
                push(b"region", "north");
                push(b"price", if matching { "250" } else { "25" });
            }
        }
    }
}

/// Either one selects the same messages of [`Kind::Filterable`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Filter {
    Tag,
    Sql,
}

impl Filter {
    pub(crate) fn expression(self) -> &'static str {
        match self {
            Self::Tag => RARE_TAG,
            Self::Sql => "region IN ('north', 'south') AND price > 100",
        }
    }

    pub(crate) fn expression_type(self) -> &'static str {
        match self {
            Self::Tag => TAG_EXPRESSION,
            Self::Sql => SQL_EXPRESSION,
        }
    }
}
