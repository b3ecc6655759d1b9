//! A share group's settings, by Kafka's names.

use kerolox_broker::GroupSettings;

const START: &str = "share.auto.offset.reset";
const LOCK: &str = "share.record.lock.duration.ms";
const DELIVERIES: &str = "share.delivery.count.limit";

pub fn of(settings: &GroupSettings) -> [(&'static str, String); 3] {
    [
        (START, if settings.sharing.from_start { "earliest" } else { "latest" }.to_owned()),
        (LOCK, settings.sharing.lease_ms.to_string()),
        (DELIVERIES, settings.max_retries.saturating_add(1).to_string()),
    ]
}

pub fn set(settings: &mut GroupSettings, name: &str, value: &str) -> Result<(), String> {
    match (name, value.trim(), value.trim().parse::<u32>()) {
        (START, start @ ("earliest" | "latest"), _) => {
            settings.sharing.from_start = start == "earliest"
        }
        (START, ..) => return Err(format!("{START} is earliest or latest")),
        (LOCK, _, Ok(lease_ms @ 1_000..=3_600_000)) => settings.sharing.lease_ms = lease_ms,
        (LOCK, ..) => return Err(format!("{LOCK} is from 1000 to 3600000")),
        (DELIVERIES, _, Ok(count @ 1..=32_767)) => settings.max_retries = count - 1,
        (DELIVERIES, ..) => return Err(format!("{DELIVERIES} is from 1 to 32767")),
        _ => return Err(format!("a group's settings are {START}, {LOCK} and {DELIVERIES}")),
    }
    Ok(())
}
