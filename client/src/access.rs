//! What every connection of a client has in common.

use std::time::Duration;

use kerolox_wire::signature::Credentials;

use crate::Tls;

#[derive(Clone)]
pub(crate) struct Access {
    pub timeout: Duration,
    pub credentials: Option<Credentials>,
    pub tls: Option<Tls>,
}
