//! The buffer that a connection reads into. Frames keep pieces of it, so when it is full another takes its
//! place, and it is used again once they have gone.

use bytes::BytesMut;

const BUFFER_BYTES: usize = 256 << 10;
const LEAST_READ_BYTES: usize = 4 << 10;
/// Fresh memory costs a page fault for every 4 KiB, which is more than reading into it does.
const SPARE_BUFFERS: usize = 4;

#[derive(Default)]
pub(crate) struct Input {
    pub bytes: BytesMut,
    spares: Vec<BytesMut>,
}

impl Input {
    /// For a read, and for all of the frame that has begun, if its length is known.
    pub fn make_room(&mut self, frame_length: Option<usize>) {
        let needed = frame_length.unwrap_or(LEAST_READ_BYTES).max(self.bytes.len() + 1);
        // If no frame has any of it, this goes back to its start.
        if self.bytes.is_empty() && self.bytes.try_reclaim(BUFFER_BYTES)
            || self.bytes.capacity() >= needed
        {
            return;
        }
        let wanted = needed.max(BUFFER_BYTES);
        let free = self.spares.iter_mut().position(|spare| spare.try_reclaim(wanted));
        let mut next =
            free.map_or_else(|| BytesMut::with_capacity(wanted), |index| self.spares.remove(index));
        next.extend_from_slice(&self.bytes);
        let mut full = std::mem::replace(&mut self.bytes, next);
        full.clear();
        if self.spares.len() == SPARE_BUFFERS {
            self.spares.remove(0);
        }
        self.spares.push(full);
    }
}

#[test]
fn a_buffer_is_used_again_only_once_its_frames_have_gone() {
    let mut input = Input::default();
    let mut read_frame = |byte| {
        input.make_room(Some(BUFFER_BYTES));
        input.bytes.resize(BUFFER_BYTES, byte);
        input.bytes.split().freeze()
    };
    let (first, second) = (read_frame(1), read_frame(2));
    let address = first.as_ptr();
    drop(first);
    assert_eq!(read_frame(3).as_ptr(), address);
    assert!(second.iter().all(|&byte| byte == 2));
}
