//! Which of a queue's messages compaction has removed.

use std::ops::Range;
use std::sync::Arc;

use rkyv::rancor::{Fallible, Source};
use rkyv::ser::{Allocator, Writer};
use rkyv::vec::{ArchivedVec, VecResolver};
use rkyv::with::{ArchiveWith, DeserializeWith, SerializeWith};
use rkyv::{Archive, Deserialize, Place, Serialize};
use roaring::RoaringTreemap;

#[derive(Clone, Default, Archive, Serialize, Deserialize)]
pub struct Compacted {
    /// Before this, no key has two messages.
    pub to: u64,
    /// How many are left there.
    pub kept: u64,
    pub superseded: Superseded,
    pub horizon: Option<Horizon>,
}

/// The tombstones before an offset have been all that is left of their keys since a time, by the log's clock.
#[derive(Clone, Copy, Archive, Serialize, Deserialize)]
pub struct Horizon {
    pub offset: u64,
    pub since_ms: u64,
}

/// The offsets that no reader is to be given. A clone is cheap.
#[derive(Clone, Default, Archive, Serialize, Deserialize)]
pub struct Superseded {
    pub(crate) gone: Gone,
    /// Those whose runs stay for the sake of other messages.
    #[rkyv(with = AsBytes)]
    pub(crate) hidden: Arc<RoaringTreemap>,
}

/// The offsets of whole runs, which count as expired. They are in order, and no two ranges touch.
#[derive(Clone, Default, Archive, Serialize, Deserialize)]
pub struct Gone(pub Option<Arc<[Range<u64>]>>);

impl Compacted {
    pub fn trim(&mut self, start: u64) {
        let Superseded { gone, hidden } = &mut self.superseded;
        if hidden.min().is_some_and(|first| first < start) {
            Arc::make_mut(hidden).remove_range(..start);
        }
        if gone.from(start).len() < gone.from(0).len() {
            *gone = Gone(Some(gone.from(start).into()));
        }
    }
}

impl Superseded {
    pub fn contains(&self, offset: u64) -> bool {
        self.hidden.contains(offset) || self.gone.skip(offset) > offset
    }

    pub fn has_any_of(&self, mut offsets: Range<u64>) -> bool {
        let last_gone = self.gone.from(0).last().map(|last| last.end - 1);
        self.hidden.max().max(last_gone) >= Some(offsets.start)
            && offsets.any(|offset| self.contains(offset))
    }
}

impl Gone {
    /// Those that end after `offset`.
    pub fn from(&self, offset: u64) -> &[Range<u64>] {
        let all = self.0.as_deref().unwrap_or_default();
        &all[all.partition_point(|range| range.end <= offset)..]
    }

    /// The first offset from this one on that is not gone.
    pub fn skip(&self, offset: u64) -> u64 {
        self.from(offset).first().filter(|it| it.start <= offset).map_or(offset, |it| it.end)
    }

    pub fn with(&self, more: Vec<Range<u64>>) -> Self {
        let mut all = [self.from(0), &more].concat();
        all.sort_by_key(|range| range.start);
        all.dedup_by(|next, last| {
            let touches = last.end == next.start;
            last.end = if touches { next.end } else { last.end };
            touches
        });
        Self(Some(all.into()))
    }
}

/// Archives a set in roaring's own format.
pub struct AsBytes;

impl ArchiveWith<Arc<RoaringTreemap>> for AsBytes {
    type Archived = ArchivedVec<u8>;
    type Resolver = VecResolver;

    fn resolve_with(set: &Arc<RoaringTreemap>, resolver: VecResolver, out: Place<Self::Archived>) {
        ArchivedVec::resolve_from_len(set.serialized_size(), resolver, out);
    }
}

impl<S: Fallible + Allocator + Writer + ?Sized> SerializeWith<Arc<RoaringTreemap>, S> for AsBytes {
    fn serialize_with(set: &Arc<RoaringTreemap>, out: &mut S) -> Result<VecResolver, S::Error> {
        let mut bytes = Vec::new();
        set.serialize_into(&mut bytes).expect("a vector has room");
        ArchivedVec::serialize_from_slice(&bytes, out)
    }
}

impl<D> DeserializeWith<ArchivedVec<u8>, Arc<RoaringTreemap>, D> for AsBytes
where
    D: Fallible<Error: Source> + ?Sized,
{
    fn deserialize_with(
        bytes: &ArchivedVec<u8>,
        _: &mut D,
    ) -> Result<Arc<RoaringTreemap>, D::Error> {
        RoaringTreemap::deserialize_from(bytes.as_slice()).map(Arc::new).map_err(Source::new)
    }
}
