//! A reply that says no.

use crate::code::response;
use crate::names::InvalidName;
use crate::{FieldError, Frame, FrameWriter, Head};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{remark} (code {code})")]
pub struct Refusal {
    pub code: i32,
    pub remark: String,
}

impl Refusal {
    pub fn new(code: i32, remark: impl ToString) -> Self {
        Self { code, remark: remark.to_string() }
    }

    pub fn unsupported(request: Head) -> Self {
        let remark = format!("request code {} is not supported", request.code);
        Self::new(response::REQUEST_CODE_NOT_SUPPORTED, remark)
    }

    /// What a reply that is not a success says.
    pub fn from_reply(reply: &Frame) -> Self {
        Self { code: reply.head.code, remark: reply.remark_text() }
    }

    /// Appends the reply to `request`, unless it wants none.
    pub fn write(&self, out: &mut Vec<u8>, request: Head) {
        if !request.is_one_way() {
            FrameWriter::with_remark(out, request.reply(self.code), &self.remark).finish(&[]);
        }
    }
}

impl From<FieldError> for Refusal {
    fn from(error: FieldError) -> Self {
        Self::new(response::INVALID_PARAMETER, error)
    }
}

impl From<InvalidName> for Refusal {
    fn from(error: InvalidName) -> Self {
        Self::new(response::INVALID_PARAMETER, error)
    }
}

impl From<serde_json::Error> for Refusal {
    fn from(error: serde_json::Error) -> Self {
        Self::new(response::INVALID_PARAMETER, format!("the body is malformed: {error}"))
    }
}
