//! Lengths of time, as settings write them.

const HOUR_MS: u64 = 3_600_000;
const UNITS: [(char, u64); 4] = [('d', 24 * HOUR_MS), ('h', HOUR_MS), ('m', 60_000), ('s', 1_000)];
/// Apache takes 0 to mean every file but the last, which still lets a consumer that keeps up read all.
const ZERO_AGE_MS: u64 = 10_000;

/// A number and its unit.
pub fn duration_ms(text: &str) -> Option<u64> {
    let (count, unit_ms) =
        UNITS.iter().find_map(|&(unit, ms)| Some((text.strip_suffix(unit)?, ms)))?;
    count.trim_end().parse::<u64>().ok()?.checked_mul(unit_ms)
}

/// Hours, unless it has a unit.
pub fn age_ms(text: &str) -> Result<u64, String> {
    let age_ms =
        text.parse::<u64>().map_or_else(|_| duration_ms(text), |hours| hours.checked_mul(HOUR_MS));
    let age_ms = age_ms.map(|ms| if ms == 0 { ZERO_AGE_MS } else { ms });
    age_ms.ok_or_else(|| {
        "expected a whole number of hours, or one with a unit, such as 90s, 30m or 7d".to_owned()
    })
}

pub fn show_age(ms: u64) -> String {
    if ms.is_multiple_of(HOUR_MS) { (ms / HOUR_MS).to_string() } else { format!("{}s", ms / 1_000) }
}
