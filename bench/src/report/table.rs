//! The results in Markdown.

use super::{Outcome, SIDES, quantity};
use crate::scenarios::{Goal, Unit};
use crate::trial::Figure;

pub fn table(outcomes: &[Outcome]) -> String {
    let [ours, theirs] = SIDES;
    let heading = format!(
        "| | {ours} | {theirs} | Times better | Target | Met \
         | {ours} CPU per message | {theirs} CPU per message |\n\
         |---|--:|--:|--:|--:|---|--:|--:|\n"
    );
    heading + &outcomes.iter().map(line).collect::<String>()
}

fn line(outcome: &Outcome) -> String {
    let unit = outcome.row.unit;
    let value = |figure: Figure| {
        let wall = figure.wall_rate.map(|rate| format!(" ({} by the clock)", quantity(rate, unit)));
        let refused = (figure.refused > 0).then(|| format!(" ({} refused)", figure.refused));
        quantity(figure.value, unit) + &wall.unwrap_or_default() + &refused.unwrap_or_default()
    };
    let cpu = |figure: Figure| Some(quantity(figure.cpu_us_per_message?, Unit::Cost("µs")));
    let [ours, theirs] = outcome.figures;
    let cells = [
        Some(outcome.row.label.to_owned()),
        ours.map(value),
        theirs.map(value),
        outcome.ratio_text(),
        match outcome.row.goal {
            Goal::TimesBetter(ratio) => Some(format!("{ratio}×")),
            Goal::AtMost(limit) => Some(format!("≤ {}", quantity(limit, unit))),
            Goal::None => None,
        },
        outcome.meets_goal().map(|met| if met { "yes" } else { "**no**" }.to_owned()),
        ours.and_then(cpu),
        theirs.and_then(cpu),
    ];
    format!("| {} |\n", cells.map(Option::unwrap_or_default).join(" | "))
}
