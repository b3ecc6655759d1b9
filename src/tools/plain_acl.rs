//! RocketMQ 4's `plain_acl.yml`, as users and rules that allow the same.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use kerolox_broker::User;
use kerolox_wire::body::{Acl, Policy, PolicyEntry, UserInfo};
use kerolox_wire::names;
use serde::Deserialize;

use super::screen::printable;

/// A mistyped key could hide a denial, so none is passed over.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct File {
    global_white_remote_addresses: Option<Vec<Option<String>>>,
    accounts: Option<Vec<Account>>,
    /// The broker adds it when it rewrites the file.
    #[serde(default, rename = "dataVersion")]
    _version: serde::de::IgnoredAny,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Account {
    access_key: String,
    secret_key: String,
    white_remote_address: Option<String>,
    admin: Option<bool>,
    default_topic_perm: Option<String>,
    default_group_perm: Option<String>,
    topic_perms: Option<Vec<String>>,
    group_perms: Option<Vec<String>>,
}

pub fn parse(text: &str, cluster: &str) -> Result<Vec<(UserInfo, Acl)>> {
    // A snippet could show a secret.
    let file: File =
        serde_saphyr::from_str(text).map_err(|error| anyhow!("{}", error.without_snippet()))?;
    let accounts = file.accounts.filter(|it| !it.is_empty()).context("it has no accounts")?;
    let trusted = file.global_white_remote_addresses.into_iter().flatten();
    let trusted =
        trusted.chain(accounts.iter().map(|it| it.white_remote_address.clone())).flatten();
    let trusted = Vec::from_iter(trusted.filter(|it| !it.is_empty())).join(", ");
    if !trusted.is_empty() {
        eprintln!(
            "no address is let in without a signature, so clients at {} need credentials",
            printable(&trusted)
        );
    }
    let mut seen = BTreeSet::new();
    let convert = |account: Account| {
        let name = account.access_key.clone();
        ensure!(seen.insert(name.clone()), "the account {name} is there twice");
        account.convert(cluster).with_context(|| format!("the account {name}"))
    };
    accounts.into_iter().map(convert).collect()
}

impl Account {
    fn convert(self, cluster: &str) -> Result<(UserInfo, Acl)> {
        User::new(&self.access_key, &self.secret_key).check().map_err(anyhow::Error::msg)?;
        ensure!(
            ![&self.access_key, &self.secret_key].iter().any(|it| it.contains('\u{fffd}')),
            "save the file as UTF-8"
        );
        // 4.x lets any account answer a request.
        let replying = entry(format!("Topic:{}", names::reply_topic(cluster)), "PUB")?;
        let (mut custom, mut defaults) = (vec![replying], Vec::new());
        let kinds = [
            ("Topic", self.default_topic_perm, self.topic_perms),
            ("Group", self.default_group_perm, self.group_perms),
        ];
        for (kind, default, listed) in kinds {
            let default = entry(format!("{kind}:*"), default.as_deref().unwrap_or("DENY"))?;
            let default = Some(default).filter(|it| it.decision == PolicyEntry::ALLOW);
            for line in listed.into_iter().flatten() {
                let (name, permission) = line
                    .split_once('=')
                    .with_context(|| format!("{line:?} is not NAME=PERMISSION"))?;
                names::check_group(name.trim()).with_context(|| format!("{line:?}"))?;
                let resource = format!("{kind}:{}", name.trim());
                // What is named gets only what its line says, and nothing more from the default.
                defaults
                    .extend(default.as_ref().map(|_| entry(resource.clone(), "DENY")).transpose()?);
                custom.push(entry(resource, permission)?);
            }
            defaults.extend(default);
        }
        let policies = [(Policy::CUSTOM, custom), (Policy::DEFAULT, defaults)].into_iter();
        let policies = policies.filter(|(_, entries)| !entries.is_empty());
        let acl = Acl {
            subject: Acl::subject_of(&self.access_key),
            policies: policies
                .map(|(kind, entries)| Policy { policy_type: Some(kind.into()), entries })
                .collect(),
        };
        let kind = if self.admin == Some(true) { UserInfo::SUPER } else { UserInfo::NORMAL };
        let user = UserInfo {
            username: self.access_key,
            password: Some(self.secret_key),
            user_type: Some(kind.into()),
            user_status: None,
        };
        Ok((user, acl))
    }
}

fn entry(resource: String, permission: &str) -> Result<PolicyEntry> {
    let (actions, decision) = match permission.trim() {
        "PUB" => (&["Pub"][..], PolicyEntry::ALLOW),
        "SUB" => (&["Sub"][..], PolicyEntry::ALLOW),
        "PUB|SUB" | "SUB|PUB" => (&["Pub", "Sub"][..], PolicyEntry::ALLOW),
        "DENY" | "" => (&["All"][..], PolicyEntry::DENY),
        other => bail!("{other:?} is not PUB, SUB, PUB|SUB or DENY"),
    };
    let actions = actions.iter().map(|&action| action.to_owned()).collect();
    Ok(PolicyEntry { resource, actions, source_ips: Vec::new(), decision: decision.into() })
}
