//! The settings that may be changed remotely. None is a path or a secret.

use std::fmt::Write;

use kerolox_broker::{Override, Overrides, Setting};
use kerolox_wire::Frame;
use kerolox_wire::body::permission::{INHERIT, READ, WRITE};
use kerolox_wire::code::response;

use crate::session::Session;
use kerolox_messaging::Refused;
use kerolox_messaging::Settings;
use kerolox_messaging::durations::{age_ms, show_age};

const TUNABLES: [(&str, Setting); 5] = [
    ("brokerPermission", Setting::Permission),
    ("fileReservedTime", Setting::AgeMs),
    ("deadLetterReservedTime", Setting::DeadLetterAgeMs),
    ("autoCreateTopicEnable", Setting::CreatesTopics),
    ("autoCreateSubscriptionGroup", Setting::CreatesGroups),
];
const FILES_VALUE: &str = "default";
const MAX_BODY_BYTES: usize = 64 << 10;

pub fn warn_of_overrides(settings: &Settings, overrides: &Overrides) {
    for &Override { setting, .. } in &overrides.0 {
        let (key, shown) = (key_of(setting), show(setting, settings.in_force(setting, overrides)));
        tracing::warn!(
            "{shown} was set remotely. `kerolox cluster config {key}={FILES_VALUE}` goes back to the file's value"
        );
    }
}

fn key_of(setting: Setting) -> &'static str {
    TUNABLES.iter().find(|(_, known)| *known == setting).map_or("", |(key, _)| key)
}

fn show(setting: Setting, value: u64) -> String {
    let key = key_of(setting);
    match setting {
        Setting::Permission => format!("{key}={value}"),
        Setting::AgeMs | Setting::DeadLetterAgeMs => format!("{key}={}", show_age(value)),
        Setting::CreatesTopics | Setting::CreatesGroups => format!("{key}={}", value != 0),
    }
}

pub fn parse_permission(text: &str) -> Result<u32, String> {
    let permission = text.parse().ok().filter(|&bits| bits <= READ | WRITE | INHERIT);
    permission.ok_or_else(|| "expected 6, or 4 for reading only, or 2 for writing only".to_owned())
}

impl Session {
    pub fn show_settings(&self, frame: &Frame) -> Result<(), Refused> {
        let mut text = self.messaging.settings.shown.clone();
        for (_, setting) in TUNABLES {
            let _ = writeln!(text, "{}", show(setting, self.messaging.in_force(setting)));
        }
        self.reply(frame.head, response::SUCCESS, |reply| {
            reply.text("version", "{}").finish(text.as_bytes())
        });
        Ok(())
    }

    /// All of them change, or none.
    pub async fn change_settings(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        if frame.body.len() > MAX_BODY_BYTES {
            return Err(Refused::new(
                response::INVALID_PARAMETER,
                "the settings have at most 64 KiB",
            ));
        }
        let (text, mut changes) = (String::from_utf8_lossy(frame.body), Vec::new());
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            let (key, text) =
                line.split_once('=').map_or((line, ""), |(key, text)| (key.trim(), text.trim()));
            let &(_, setting) = TUNABLES.iter().find(|(known, _)| *known == key).ok_or_else(|| {
                let known = TUNABLES.map(|(key, _)| key).join(", ");
                Refused::forbidden(format!("{key} changes only in the configuration file. These can be changed here: {known}"))
            })?;
            if text == FILES_VALUE {
                changes.push((setting, None));
                continue;
            }
            let value = match setting {
                Setting::Permission => parse_permission(text).map(u64::from),
                Setting::AgeMs | Setting::DeadLetterAgeMs => age_ms(text),
                Setting::CreatesTopics | Setting::CreatesGroups => text
                    .to_lowercase()
                    .parse::<bool>()
                    .map(u64::from)
                    .map_err(|_| "expected true or false".to_owned()),
            };
            let value = value.map_err(|problem| {
                Refused::new(response::INVALID_PARAMETER, format!("{key}: {problem}"))
            })?;
            let configured = self.messaging.settings.configured(setting);
            changes.push((setting, Some(Override { setting, value, configured })));
        }
        let changed = Vec::from_iter(changes.iter().map(|(setting, _)| *setting));
        self.messaging
            .broker
            .edit_overrides(|all| {
                changes.into_iter().for_each(|(setting, it)| all.set(setting, it))
            })
            .await?;
        let shown =
            Vec::from_iter(changed.into_iter().map(|it| show(it, self.messaging.in_force(it))))
                .join(" ");
        tracing::info!(peer = %self.connection.peer, "settings have been changed: {shown}");
        self.messaging.registrar.flush().await;
        self.succeed(frame.head)
    }
}
