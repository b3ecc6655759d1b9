//! Why a call failed.

use std::io;
use std::sync::Arc;

use kerolox_tls::rustls::{self, AlertDescription, CertificateError};
use kerolox_wire::code::response;
use kerolox_wire::names::InvalidName;
use kerolox_wire::{FieldError, Refusal};

#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Nothing was sent.
    #[error("cannot connect to {address}: {error}")]
    Connect { address: String, error: Arc<io::Error> },
    /// The request may or may not have been carried out.
    #[error("no answer from {address}")]
    NoAnswer { address: String },
    /// One side will not trust the other, or the server does not speak TLS. It has read no request.
    #[error("no TLS with {address}: {problem}")]
    Tls { address: String, problem: String },
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("no broker has a usable queue of the topic {0}")]
    NoQueue(String),
    #[error(transparent)]
    InvalidName(#[from] InvalidName),
    /// A message or a setting that no broker would take.
    #[error("{0}")]
    Invalid(&'static str),
    #[error("the request got no reply in time")]
    NoReply,
    #[error("the reply makes no sense: {0}")]
    BadReply(String),
    /// One message cannot be read. Those around it can.
    #[error("the body at offset {offset} of {queue} {problem}")]
    BadBody { queue: crate::Queue, offset: u64, problem: &'static str },
    #[error("the body is not the JSON that it should be: {0}")]
    Json(Arc<serde_json::Error>),
    #[error("cannot use the file of offsets: {0}")]
    OffsetsFile(Arc<io::Error>),
    #[error("this consumer does not have {0}")]
    NotAssigned(crate::Queue),
}

impl Error {
    pub(crate) fn bad_reply(reason: impl ToString) -> Self {
        Self::BadReply(reason.to_string())
    }

    pub(crate) fn connecting(address: &str, error: io::Error) -> Self {
        Self::of_handshake(address, &error)
            .unwrap_or_else(|| Self::Connect { address: address.to_owned(), error: error.into() })
    }

    /// If that is what has failed. In TLS 1.3 a server's verdict on a client comes after the client has finished.
    pub(crate) fn of_handshake(address: &str, error: &io::Error) -> Option<Self> {
        use AlertDescription::*;
        let error = error.get_ref()?.downcast_ref()?;
        let remedy = match error {
            rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            ) => "Give the client a server name that the certificate has",
            rustls::Error::InvalidCertificate(_) => {
                "The server's certificate must be in date, and from an authority that the client trusts"
            }
            rustls::Error::AlertReceived(CertificateRequired) => {
                "The server needs a client certificate"
            }
            rustls::Error::AlertReceived(
                BadCertificate
                | CertificateExpired
                | CertificateUnknown
                | DecryptError
                | UnknownCA
                | UnsupportedCertificate,
            ) => "The server does not accept the client's certificate",
            rustls::Error::AlertReceived(HandshakeFailure | ProtocolVersion)
            | rustls::Error::PeerIncompatible(_) => {
                "Check that the server has TLS 1.2 or 1.3 turned on"
            }
            _ => return None,
        };
        Some(Self::Tls { address: address.to_owned(), problem: format!("{error}. {remedy}") })
    }

    /// Whether this client is not let in, or not allowed to do this. Trying again will not help.
    pub fn is_denial(&self) -> bool {
        match self {
            // The code is also that of a broker that is closed to everyone's sends, while another may be open.
            Self::Refused(Refusal { code: response::NO_PERMISSION, remark }) => {
                !remark.contains("is forbidden")
            }
            _ => matches!(self, Self::Tls { .. }),
        }
    }

    pub(crate) fn code(&self) -> Option<i32> {
        if let Self::Refused(refusal) = self { Some(refusal.code) } else { None }
    }

    /// Whether a broker has refused a send for what is in it.
    pub(crate) fn is_illegal(&self) -> bool {
        // Apache's broker throws on a batch that is too long.
        matches!(self, Self::Refused(Refusal { code, remark })
            if *code == response::MESSAGE_ILLEGAL || *code == response::SYSTEM_ERROR && remark.contains("size exceeded"))
    }

    /// Whether the same send could succeed later, or on another broker.
    pub(crate) fn is_passing(&self) -> bool {
        use response::{
            GO_AWAY, NO_PERMISSION, SERVICE_NOT_AVAILABLE, SYSTEM_BUSY, SYSTEM_ERROR,
            TOPIC_NOT_EXIST,
        };
        matches!(self, Self::Connect { .. } | Self::NoAnswer { .. } | Self::NoQueue(_))
            || !self.is_illegal()
                && !self.is_denial()
                && matches!(
                    self.code(),
                    Some(
                        SYSTEM_ERROR
                            | SYSTEM_BUSY
                            | SERVICE_NOT_AVAILABLE
                            | NO_PERMISSION
                            | TOPIC_NOT_EXIST
                            | GO_AWAY
                    )
                )
    }

    /// Of a send. A code that is not known to mean otherwise leaves it open.
    pub(crate) fn may_have_stored(&self) -> bool {
        use response::*;
        match self {
            _ if self.is_illegal() => false,
            Self::NoAnswer { .. } | Self::BadReply(_) => true,
            Self::Refused(Refusal { code: SERVICE_NOT_AVAILABLE, remark }) => {
                remark.contains(IN_DOUBT)
            }
            Self::Refused(Refusal { code, .. }) => !matches!(
                *code,
                SYSTEM_BUSY
                    | REQUEST_CODE_NOT_SUPPORTED
                    | NO_PERMISSION
                    | TOPIC_NOT_EXIST
                    | SUBSCRIPTION_GROUP_NOT_EXIST
                    | INVALID_PARAMETER
                    | GO_AWAY
            ),
            _ => false,
        }
    }
}

impl From<FieldError> for Error {
    fn from(error: FieldError) -> Self {
        Self::bad_reply(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Json(Arc::new(error))
    }
}

/// A send that has failed for good, after any retries.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{cause}{}", if *.may_have_been_stored { "; the message may have been stored" } else { "" })]
pub struct SendError {
    /// That of the last try.
    pub cause: Error,
    /// If so, sending it again may repeat it. Give it [its own id](crate::Message::id), so that the repeat can
    /// be told.
    pub may_have_been_stored: bool,
}

impl From<Error> for SendError {
    fn from(cause: Error) -> Self {
        Self { may_have_been_stored: cause.may_have_stored(), cause }
    }
}

#[test]
fn a_send_is_in_doubt_unless_it_is_known_not_to_be() {
    let refused = |code, remark| Error::from(Refusal::new(code, remark)).may_have_stored();
    assert!(!refused(14, "the disk is full") && !refused(13, "") && !refused(2, ""));
    assert!(
        refused(14, response::IN_DOUBT) && refused(1, "") && refused(12, "") && refused(999, "")
    );
}
