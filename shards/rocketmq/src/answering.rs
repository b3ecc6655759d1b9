//! Writing the reply to a request, now or later.

use std::rc::Rc;

use kerolox_messaging::{RefusalKind, Refused};
use kerolox_runtime::net::Part;
use kerolox_runtime::spawn;
use kerolox_wire::code::response;
use kerolox_wire::{FrameWriter, Head, MAX_FRAME_BYTES};

use crate::session::{Session, USUAL_HEADER_BYTES};

impl Session {
    /// Starts `work` now, and lets the connection go on while it waits. It replies if it succeeds.
    pub fn later(
        self: &Rc<Self>,
        request: Head,
        work: impl AsyncFnOnce(&Self) -> Result<(), Refused> + 'static,
    ) -> Result<(), Refused> {
        let session = self.clone();
        self.unanswered.begin();
        spawn(async move {
            if let Err(refused) = work(&session).await {
                session.refuse(request, &refused);
            }
            session.unanswered.end();
        });
        Ok(())
    }

    /// `finish` adds the fields and the body.
    #[inline]
    pub fn reply(&self, request: Head, code: i32, finish: impl FnOnce(FrameWriter)) {
        if !request.is_one_way() {
            self.connection.write(|out| finish(FrameWriter::new(out, request.reply(code))));
        }
    }

    /// For a reply that may be far larger than its request.
    pub fn succeed_with(&self, request: Head, body: &[u8]) -> Result<(), Refused> {
        if body.len() > MAX_FRAME_BYTES - USUAL_HEADER_BYTES / 16 {
            let remark = "the reply would be over 16 MiB. Ask for less, or use the kerolox command";
            return Err(Refused::new(response::SYSTEM_ERROR, remark));
        }
        self.check_room_for(body.len())?;
        self.reply(request, response::SUCCESS, |frame| frame.finish(body));
        Ok(())
    }

    /// A reply whose body is records, which are sent from where they are.
    pub fn reply_with_parts(
        &self,
        request: Head,
        code: i32,
        parts: Vec<Part>,
        fields: impl FnOnce(FrameWriter) -> FrameWriter,
    ) {
        let length = length_of(&parts);
        self.reply(request, code, |frame| _ = fields(frame).finish_header(length));
        if !request.is_one_way() {
            self.connection.write_parts(parts);
        }
    }

    /// For a reply that may be of any length.
    pub fn check_not_backed_up(&self) -> Result<(), Refused> {
        self.check_room_for(MAX_FRAME_BYTES)
    }

    fn check_room_for(&self, length: usize) -> Result<(), Refused> {
        let refusal =
            || Refused::new(response::SERVICE_NOT_AVAILABLE, "earlier replies have not been read");
        self.connection.has_room_for(length).then_some(()).ok_or_else(refusal)
    }

    pub fn succeed(&self, request: Head) -> Result<(), Refused> {
        self.reply(request, response::SUCCESS, |frame| frame.finish(&[]));
        Ok(())
    }

    pub fn refuse(&self, request: Head, refused: &Refused) {
        if refused.kind == RefusalKind::Denial {
            self.messaging.note_denial(self.connection.peer, &refused.refusal.remark);
        }
        self.connection.write(|out| refused.refusal.write(out, request));
    }
}

pub(crate) fn length_of(parts: &[Part]) -> usize {
    parts.iter().map(|part| part.bytes().len()).sum()
}
