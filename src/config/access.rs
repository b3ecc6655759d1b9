//! Whether clients must say who they are, and the super users that the configuration names.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use kerolox_broker::{Access, User};
use serde::Deserialize;

use super::entries::Entries;

const FIRST_USER: &str = "initAuthenticationUser";
const NODE_USER: &str = "innerClientAuthenticationCredentials";

#[derive(Deserialize)]
struct Named {
    #[serde(alias = "accessKey")]
    username: String,
    #[serde(alias = "secretKey")]
    password: String,
}

/// Also returns the user that this node signs its own requests as. An outside name server may want that even if
/// access here is open.
pub fn take(entries: &mut Entries) -> Result<(Access, Option<Arc<User>>)> {
    let authenticates = entries.boolean("authenticationEnabled")?.unwrap_or(false);
    let checks_rules = entries.boolean("authorizationEnabled")?.unwrap_or(authenticates);
    // They name Java classes that keep users, which are always in the store here.
    for key in ["authenticationMetadataProvider", "authorizationMetadataProvider"] {
        entries.take(key, |_| Ok(()))?;
    }
    let first = take_user(entries, FIRST_USER, r#"{"username":"…","password":"…"}"#)?;
    let node = take_user(entries, NODE_USER, r#"{"accessKey":"…","secretKey":"…"}"#)?;
    ensure!(
        authenticates || !checks_rules,
        "authorizationEnabled=true needs authenticationEnabled=true"
    );
    ensure!(
        !authenticates || first.is_some() || node.is_some(),
        r#"authenticationEnabled=true needs a super user: set {FIRST_USER}={{"username":"…","password":"…"}}"#
    );
    ensure!(
        first
            .as_ref()
            .zip(node.as_ref())
            .is_none_or(|(one, other)| one.name != other.name || one == other),
        "{FIRST_USER} and {NODE_USER} give one user two passwords"
    );
    if !authenticates && first.is_some() {
        tracing::warn!(
            "anyone may do anything: {FIRST_USER} takes effect with authenticationEnabled=true"
        );
    }
    let mut founders = Vec::from_iter(first.into_iter().chain(node));
    founders.dedup();
    let own = founders.last().cloned();
    founders.retain(|_| authenticates);
    Ok((Access::new(founders, checks_rules), own))
}

/// No message shows the value.
fn take_user(entries: &mut Entries, key: &str, form: &str) -> Result<Option<Arc<User>>> {
    let Some(text) = entries.take_secret(key)?.filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    let Named { username, password } = serde_json::from_str(&text)
        .map_err(|_| anyhow!("{key} must be {form} on one line, with straight double quotes. Write a backslash four times"))?;
    let mut user = User::new(&username, &password);
    user.check().map_err(|problem| anyhow!("{key} {problem}"))?;
    user.is_super = true;
    Ok(Some(user.into()))
}
