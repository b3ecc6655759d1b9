//! Users and their rules.

use serde::{Deserialize, Serialize};

use super::null_as_default;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct UserInfo {
    #[serde(deserialize_with = "null_as_default")]
    pub username: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<String>,
    pub user_type: Option<String>,
    pub user_status: Option<String>,
}

impl UserInfo {
    pub const SUPER: &str = "Super";
    pub const NORMAL: &str = "Normal";
    pub const ENABLED: &str = "enable";
    pub const DISABLED: &str = "disable";
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Acl {
    #[serde(deserialize_with = "null_as_default")]
    pub subject: String,
    pub policies: Vec<Policy>,
}

impl Acl {
    pub const SUBJECT_PREFIX: &str = "User:";

    pub fn subject_of(user: &str) -> String {
        format!("{}{user}", Self::SUBJECT_PREFIX)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Policy {
    pub policy_type: Option<String>,
    pub entries: Vec<PolicyEntry>,
}

impl Policy {
    pub const CUSTOM: &str = "Custom";
    /// It counts only where no custom entry applies.
    pub const DEFAULT: &str = "Default";
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PolicyEntry {
    pub resource: String,
    pub actions: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub source_ips: Vec<String>,
    pub decision: String,
}

impl PolicyEntry {
    pub const ALLOW: &str = "Allow";
    pub const DENY: &str = "Deny";
}
