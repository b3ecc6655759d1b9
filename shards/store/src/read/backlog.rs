//! The windows that a log's readers are using or waiting for.

use std::collections::{BTreeMap, VecDeque};

use super::load::{MAX_WINDOW_RECORDS, Window};
use super::{FETCHED_LIFE_MS, Found, MAX_SCANNED_ENTRIES, TagFilter};
use crate::index::Queue;
use crate::{QueueId, ReadError};

/// A reader's first window is small, in case it wants one message. Each that it finishes doubles.
const FIRST_WINDOW_BYTES: usize = 256 << 10;
const LARGEST_WINDOW_BYTES: usize = 2 << 20;
const MAX_WINDOWS: usize = 1024;
/// Beside writes there is one, since two would give way to each other instead.
const CONCURRENT_LOADS: usize = 2;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct WindowKey {
    pub queue: QueueId,
    pub filter: TagFilter,
    pub offset: u64,
}

impl WindowKey {
    /// The furthest that a window of this length can reach.
    pub fn offset_limit(&self, queue: Option<&Queue>, length: usize) -> u64 {
        let least =
            if self.filter.is_narrow() { MAX_SCANNED_ENTRIES } else { MAX_WINDOW_RECORDS as u64 };
        // A bundle takes many offsets.
        let bundled = queue.filter(|it| it.lore.as_ref().is_some_and(|lore| lore.has_bundles));
        let usual_bytes =
            bundled.and_then(|it| it.summary.bytes.checked_div(it.committed - it.summary.start));
        let filling = usual_bytes.map_or(0, |bytes| length as u64 / bytes.max(1));
        self.offset + filling.clamp(least, MAX_SCANNED_ENTRIES)
    }
}

struct Slot {
    length: usize,
    /// The result, and when it came. `None` while it is loading.
    loaded: Option<(Result<Window, ReadError>, u64)>,
}

#[derive(Default)]
pub struct Backlog {
    slots: BTreeMap<WindowKey, Slot>,
    wanted: VecDeque<WindowKey>,
    loading: usize,
}

impl Backlog {
    /// Continues `found` and returns true, or returns false having asked for the window it needs.
    /// `is_backlog` says whether a later offset would need a window too.
    pub fn read(
        &mut self,
        queue: QueueId,
        filter: &TagFilter,
        found: &mut Found,
        is_backlog: impl Fn(u64) -> bool,
    ) -> Result<bool, ReadError> {
        let here = WindowKey { queue, filter: filter.clone(), offset: found.next_offset };
        let nearest = self.slots.range(..=&here).next_back();
        match nearest.filter(|(key, _)| key.queue == queue && key.filter == *filter) {
            Some((_, Slot { length, loaded: Some((Ok(window), _)) }))
                if window.offsets.contains(&here.offset) =>
            {
                window.read(found);
                let (offsets, length) = (window.offsets.clone(), *length);
                if found.next_offset > offsets.start.midpoint(offsets.end)
                    && is_backlog(offsets.end)
                {
                    let next = WindowKey { offset: offsets.end, ..here };
                    self.want(next, (2 * length).min(LARGEST_WINDOW_BYTES));
                }
                Ok(true)
            }
            Some((key, Slot { loaded: Some((Err(error), _)), .. })) if *key == here => {
                Err(error.clone())
            }
            _ => {
                self.want(here, FIRST_WINDOW_BYTES);
                Ok(false)
            }
        }
    }

    fn want(&mut self, key: WindowKey, length: usize) {
        self.slots.entry(key).or_insert_with_key(|key| {
            self.wanted.push_back(key.clone());
            Slot { length, loaded: None }
        });
    }

    /// The next window to load and its length. Each is answered by [`Backlog::handle_loaded`].
    pub fn poll_load(&mut self, is_writing: bool) -> Option<(WindowKey, usize)> {
        let limit = if is_writing { 1 } else { CONCURRENT_LOADS };
        let key = self.wanted.pop_front_if(|_| self.loading < limit)?;
        self.loading += 1;
        let length = self.slots[&key].length;
        Some((key, length))
    }

    pub fn handle_loaded(
        &mut self,
        key: &WindowKey,
        result: Result<Window, ReadError>,
        now_ms: u64,
    ) {
        self.loading -= 1;
        if self.slots.len() - self.wanted.len() > MAX_WINDOWS {
            let ages =
                self.slots.iter().filter_map(|(key, slot)| Some((slot.loaded.as_ref()?.1, key)));
            if let Some(oldest) = ages.min().map(|(_, key)| key.clone()) {
                self.slots.remove(&oldest);
            }
        }
        self.slots.get_mut(key).expect("only loaded slots are removed").loaded =
            Some((result, now_ms));
    }

    pub fn expire(&mut self, now_ms: u64) {
        let fresh = |&(_, loaded_ms): &(_, u64)| now_ms < loaded_ms + FETCHED_LIFE_MS;
        self.slots.retain(|_, slot| slot.loaded.as_ref().is_none_or(fresh));
    }

    /// Lets readers try again at once.
    pub fn forget_failures(&mut self) {
        self.slots.retain(|_, slot| !matches!(slot.loaded, Some((Err(_), _))));
    }
}
