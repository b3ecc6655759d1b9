//! Managing users and their rules. No reply has a password in it.

use std::sync::Arc;

use kerolox_broker::{Actions, Error, Pattern, Rule, User, Users};
use kerolox_wire::Frame;
use kerolox_wire::body::{self, Acl, Policy, PolicyEntry, UserInfo};
use kerolox_wire::code::{request, response};

use crate::json;
use crate::session::Session;
use kerolox_messaging::Refused;

impl Session {
    /// What it leaves out stays as it is.
    pub async fn put_user(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        let (name, info) =
            (frame.fields.text("username")?.to_owned(), json::decode::<UserInfo>(frame)?);
        let is_super = choose(info.user_type.as_deref(), UserInfo::SUPER, UserInfo::NORMAL)?;
        let is_enabled =
            choose(info.user_status.as_deref(), UserInfo::ENABLED, UserInfo::DISABLED)?;
        let (is_new, blank) = (frame.head.code == request::AUTH_CREATE_USER, User::new(&name, ""));
        self.edit_user(frame, &name, move |old| {
            let mut user = match old {
                Some(user) if is_new => {
                    return Err(Error::Invalid(format!("the user {} already exists", user.name)));
                }
                None if !is_new => return Err(Error::NoUser(blank.name.to_string())),
                old => old.unwrap_or(blank),
            };
            user.secret = info.password.filter(|it| !it.is_empty()).unwrap_or(user.secret);
            user.is_super = is_super.unwrap_or(user.is_super);
            user.is_enabled = is_enabled.unwrap_or(user.is_enabled);
            Ok(Some(user))
        })
        .await
    }

    pub async fn delete_user(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        self.edit_user(frame, frame.fields.text("username")?, |_| Ok(None)).await
    }

    pub async fn put_rules(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        let (name, mut rules) = (subject(frame)?.to_owned(), Vec::new());
        for Policy { policy_type, entries } in json::decode::<Acl>(frame)?.policies {
            let is_default = choose(policy_type.as_deref(), Policy::DEFAULT, Policy::CUSTOM)?;
            for entry in entries {
                let allows = choose(Some(&entry.decision), PolicyEntry::ALLOW, PolicyEntry::DENY)?;
                let allows = allows.ok_or_else(|| invalid("a rule needs a decision".into()))?;
                let actions = Actions::parse(&entry.actions).map_err(invalid)?;
                let mut rule =
                    Rule::new(entry.resource.trim().parse().map_err(invalid)?, actions, allows);
                rule.is_default = is_default.unwrap_or(false);
                rules.push(rule.only_from(&entry.source_ips).map_err(invalid)?);
            }
        }
        if !(1..=Users::MAX_RULES).contains(&rules.len()) {
            return Err(invalid(format!("give from 1 to {} rules", Users::MAX_RULES)));
        }
        let missing = Error::NoUser(name.clone());
        self.edit_user(frame, &name, move |user| {
            let mut user = user.ok_or(missing)?;
            rules.into_iter().for_each(|rule| user.put_rule(rule));
            Ok(Some(user))
        })
        .await
    }

    /// Those for one resource, or all.
    pub async fn delete_rules(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        let (name, fields) = (subject(frame)?, frame.fields);
        let pattern = fields
            .optional_text("resource")?
            .map(str::parse::<Pattern>)
            .transpose()
            .map_err(invalid)?;
        let is_default =
            choose(fields.optional_text("policyType")?, Policy::DEFAULT, Policy::CUSTOM)?;
        let missing = Error::NoUser(name.into());
        self.edit_user(frame, name, move |user| {
            let mut user = user.ok_or(missing)?;
            user.remove_rules(|rule| {
                pattern.as_ref().is_none_or(|it| *it == rule.pattern)
                    && is_default.is_none_or(|it| it == rule.is_default)
            });
            Ok(Some(user))
        })
        .await
    }

    /// As in Apache, the reply about one that does not exist is empty.
    pub fn show_users(&self, frame: &Frame) -> Result<(), Refused> {
        let (fields, mut users) = (frame.fields, self.messaging.settings.access.founders.clone());
        let stored = Vec::from_iter(self.messaging.broker.catalog().users.iter().cloned());
        users.extend(
            stored
                .into_iter()
                .filter(|user| self.messaging.settings.access.founder(&user.name).is_none()),
        );
        users.sort_by(|one, other| one.name.cmp(&other.name));
        let named = |name: &str| users.iter().find(|user| *user.name == *name);
        let filter = |key| fields.optional_text(key).map(Option::unwrap_or_default);
        let body = match frame.head.code {
            request::AUTH_GET_USER => {
                named(fields.text("username")?).map(|it| body::encode(&info(it)))
            }
            request::AUTH_GET_ACL => {
                named(subject(frame)?).and_then(|it| acl(it, "")).map(|it| body::encode(&it))
            }
            request::AUTH_LIST_USER => {
                let part = filter("filter")?;
                Some(body::encode(&Vec::from_iter(
                    users.iter().filter(|it| it.name.contains(part)).map(info),
                )))
            }
            _ => {
                let (subject, resource) = (filter("subjectFilter")?, filter("resourceFilter")?);
                let acls = users
                    .iter()
                    .filter_map(|it| acl(it, resource))
                    .filter(|it| it.subject.contains(subject));
                Some(body::encode(&Vec::from_iter(acls)))
            }
        };
        self.succeed_with(frame.head, &body.unwrap_or_default())
    }

    async fn edit_user(
        &self,
        frame: &Frame<'_>,
        name: &str,
        edit: impl FnOnce(Option<User>) -> Result<Option<User>, Error> + Send + Sync + 'static,
    ) -> Result<(), Refused> {
        if self.messaging.settings.access.founder(name).is_some() {
            return Err(invalid(format!(
                "the user {name} is set in the broker's configuration, and changes only there"
            )));
        }
        self.messaging.broker.edit_user(name, edit).await?;
        let by = self.caller();
        let by = by.user().map(|user| &*user.name);
        tracing::info!(user = name, by, code = frame.head.code, peer = %self.connection.peer, "a user has been changed");
        self.succeed(frame.head)
    }
}

fn info(user: &Arc<User>) -> UserInfo {
    UserInfo {
        username: user.name.to_string(),
        password: None,
        user_type: Some(if user.is_super { UserInfo::SUPER } else { UserInfo::NORMAL }.into()),
        user_status: Some(
            if user.is_enabled { UserInfo::ENABLED } else { UserInfo::DISABLED }.into(),
        ),
    }
}

/// `None` if no rule has `part` in its resource.
fn acl(user: &User, part: &str) -> Option<Acl> {
    let entry = |rule: &Rule| PolicyEntry {
        resource: rule.pattern.to_string(),
        actions: rule.actions.names().into_iter().map(str::to_owned).collect(),
        source_ips: rule.sources().map(|network| network.to_string()).collect(),
        decision: if rule.allows { PolicyEntry::ALLOW } else { PolicyEntry::DENY }.into(),
    };
    let policy = |rules: &[Rule]| Policy {
        policy_type: Some(
            if rules[0].is_default { Policy::DEFAULT } else { Policy::CUSTOM }.into(),
        ),
        entries: rules.iter().map(entry).filter(|entry| entry.resource.contains(part)).collect(),
    };
    let policies =
        user.rules().chunk_by(|one, other| one.is_default == other.is_default).map(policy);
    let policies = Vec::from_iter(policies.filter(|policy| !policy.entries.is_empty()));
    (!policies.is_empty()).then(|| Acl { subject: Acl::subject_of(&user.name), policies })
}

fn subject<'a>(frame: &Frame<'a>) -> Result<&'a str, Refused> {
    let name = frame.fields.text("subject")?.strip_prefix(Acl::SUBJECT_PREFIX);
    name.ok_or_else(|| invalid(format!("a subject is {}", Acl::subject_of("NAME"))))
}

/// Whether it is the first of the two words, if it is there.
fn choose(text: Option<&str>, yes: &str, no: &str) -> Result<Option<bool>, Refused> {
    match text.map(str::trim).unwrap_or_default() {
        "" => Ok(None),
        text if text.eq_ignore_ascii_case(yes) => Ok(Some(true)),
        text if text.eq_ignore_ascii_case(no) => Ok(Some(false)),
        text => Err(invalid(format!("{text:?} is neither {yes} nor {no}"))),
    }
}

fn invalid(remark: String) -> Refused {
    Refused::new(response::INVALID_PARAMETER, remark)
}
