//! Entries in memory. The messages of a bundle have the same one, which is kept once.

use std::ops::Range;

use super::Entry;

/// Each message has a place, counted from 0.
#[derive(Clone, Default)]
pub struct Recent {
    entries: Vec<Entry>,
    /// For each entry of several messages: its index, and the place after theirs.
    shared: Vec<(usize, usize)>,
    length: usize,
}

impl Recent {
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    #[inline]
    pub fn push(&mut self, entry: Entry, messages: usize) {
        self.length += messages;
        if messages > 1 {
            self.shared.push((self.entries.len(), self.length));
        }
        self.entries.push(entry);
    }

    pub fn append(&mut self, other: &Self) {
        let (count, length) = (self.entries.len(), self.length);
        self.shared.extend(other.shared.iter().map(|&(index, end)| (count + index, length + end)));
        self.entries.extend_from_slice(&other.entries);
        self.length += other.length;
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.shared.clear();
        self.length = 0;
    }

    #[inline]
    pub fn get(&self, place: usize) -> Entry {
        self.entries[self.locate(place).0]
    }

    /// Each entry, with how many of the places it is for.
    #[inline]
    pub fn stretches(&self, mut places: Range<usize>) -> impl Iterator<Item = (Entry, usize)> {
        let (first, mut shared) = self.locate(places.start);
        self.entries[first..].iter().zip(first..).map_while(move |(&entry, index)| {
            let start = (!places.is_empty()).then_some(places.start)?;
            places.start = match shared {
                [(own, end), rest @ ..] if *own == index => {
                    shared = rest;
                    places.end.min(*end)
                }
                _ => start + 1,
            };
            Some((entry, places.start - start))
        })
    }

    /// One for each place.
    pub fn each(&self, places: Range<usize>) -> impl Iterator<Item = Entry> {
        self.stretches(places).flat_map(|(entry, count)| std::iter::repeat_n(entry, count))
    }

    pub fn slice(&self, places: Range<usize>) -> Self {
        if self.shared.is_empty() {
            return Self {
                length: places.len(),
                entries: self.entries[places].to_vec(),
                shared: Vec::new(),
            };
        }
        let mut slice = Self::default();
        self.stretches(places).for_each(|(entry, count)| slice.push(entry, count));
        slice
    }

    /// The place of the first message whose run is not before the position.
    pub fn first_from(&self, position: u64) -> usize {
        let index = self.entries.partition_point(|entry| entry.run_position() < position);
        let before = &self.shared[..self.shared.partition_point(|it| it.0 < index)];
        before.last().map_or(index, |&(last, end)| end + index - (last + 1))
    }

    pub fn drop_first(&mut self, count: usize) {
        if self.shared.is_empty() {
            self.entries.drain(..count);
            self.entries.shrink_to(self.entries.len() * 3);
            self.length -= count;
        } else if count > 0 {
            *self = self.slice(count..self.length);
        }
    }

    /// The index of a place's entry, and the shared ones from there on.
    #[inline]
    fn locate(&self, place: usize) -> (usize, &[(usize, usize)]) {
        let (before, rest) = self.shared.split_at(self.shared.partition_point(|it| it.1 <= place));
        let index = before.last().map_or(place, |&(last, end)| last + 1 + place - end);
        (rest.first().map_or(index, |next| index.min(next.0)), rest)
    }
}

impl From<&[Entry]> for Recent {
    fn from(entries: &[Entry]) -> Self {
        let mut recent = Self::default();
        entries.chunk_by(|one, next| one == next).for_each(|same| recent.push(same[0], same.len()));
        recent
    }
}

#[test]
fn it_is_like_a_list_with_an_entry_for_each_message() {
    let (mut random, mut recent, mut list) =
        (fastrand::Rng::with_seed(1), Recent::default(), Vec::new());
    for position in 1..2_000 {
        let (entry, mut more) = (Entry::lost(position), Recent::default());
        let messages = if position % 400 < 200 && random.bool() { random.usize(1..5) } else { 1 };
        more.push(entry, messages);
        recent.append(&more);
        list.extend(std::iter::repeat_n(entry, messages));
        let start = random.usize(..list.len());
        let places = start..random.usize(start..=list.len());
        assert_eq!((recent.len(), recent.get(start)), (list.len(), list[start]));
        assert_eq!(
            Vec::from_iter(recent.slice(places.clone()).each(0..places.len())),
            list[places]
        );
        let wanted = position.saturating_sub(random.u64(..20)) + 1;
        assert_eq!(
            recent.first_from(wanted),
            list.partition_point(|it| it.run_position() < wanted)
        );
        if random.u8(..10) == 0 {
            recent.drop_first(start + 1);
            list.drain(..=start);
        }
    }
}
