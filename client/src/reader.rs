//! Reading one queue, for tools.

use std::sync::Arc;
use std::time::Duration;

use kerolox_wire::names::TOOLS_GROUP;

use crate::delivery::Origin;
use crate::source::{LONG_POLL, Pull, Source};
use crate::{Client, Delivery, Error, Filter, Position, Queue};

/// It may use a group's offsets but does not join the group, so it takes no queue from its members. Unlike a
/// consumer, it tries nothing again.
pub struct Reader {
    source: Source,
    has_group: bool,
    offset: u64,
}

impl Client {
    /// It starts at the group's offset, or else at `start`.
    pub async fn reader(
        &self,
        queue: Queue,
        group: Option<&str>,
        filter: Filter,
        start: Position,
    ) -> Result<Reader, Error> {
        let source = Source {
            name_servers: self.name_servers.clone(),
            pool: self.pool.clone(),
            origin: Arc::new(Origin { queue, namespace: self.namespace.clone() }),
            group: group.map_or(TOOLS_GROUP.into(), |group| self.namespace.wrap(group).into()),
            filter: Arc::new(filter),
        };
        let stored = if group.is_some() { source.stored_offset().await? } else { None };
        let offset = source.offset_of(stored.map_or(start, Position::Offset)).await?;
        Ok(Reader { source, has_group: group.is_some(), offset })
    }
}

impl Reader {
    pub fn queue(&self) -> &Queue {
        self.source.queue()
    }

    /// Where it reads next.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The next messages, of which any may be unreadable. At the end of the queue it returns none, or with `waits`
    /// waits for some.
    pub async fn next(
        &mut self,
        waits: bool,
    ) -> Result<impl ExactSizeIterator<Item = Result<Delivery, Error>> + use<>, Error> {
        let wait = if waits { LONG_POLL } else { Duration::ZERO };
        loop {
            let pulled = self.source.pull(Pull { offset: self.offset, replica: 0, wait }).await?;
            self.offset = pulled.reply.next_offset;
            if !pulled.messages.is_empty() || !waits && self.offset >= pulled.reply.max_offset {
                return Ok(pulled.messages.into_iter().map(|message| message.open()));
            }
        }
    }

    /// Records that the group is done with everything returned so far. Without a group, does nothing.
    pub async fn commit(&self) -> Result<(), Error> {
        if self.has_group { self.source.commit(self.offset).await } else { Ok(()) }
    }
}
