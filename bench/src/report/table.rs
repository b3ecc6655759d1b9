//! The results in Markdown.

use super::{Outcome, quantity};
use crate::brokers::Product;
use crate::scenarios::{Goal, Unit};
use crate::trial::Figure;

const COLUMNS: usize = 8;
const RULES: [&str; COLUMNS] = ["---", "--:", "--:", "--:", "--:", "---", "--:", "--:"];

pub fn table(outcomes: &[Outcome], peer: Product) -> String {
    with_columns(outcomes, &format!("{peer:?}"), &Vec::from_iter(0..COLUMNS))
}

/// For rows that have only Kerolox's figure and its goal.
pub fn solo_table(outcomes: &[Outcome]) -> String {
    with_columns(outcomes, "", &[0, 1, 4, 5])
}

fn with_columns(outcomes: &[Outcome], theirs: &str, columns: &[usize]) -> String {
    let ours = "Kerolox";
    let [our_cpu, their_cpu] = [ours, theirs].map(|side| format!("{side} CPU per message"));
    let headings = ["", ours, theirs, "Times better", "Target", "Met", &our_cpu, &their_cpu];
    let join = |cells: [&str; COLUMNS], between| {
        columns.iter().map(|&column| cells[column]).collect::<Vec<_>>().join(between)
    };
    let line = |cells: [&str; COLUMNS]| format!("| {} |\n", join(cells, " | "));
    let rows = outcomes.iter().map(|outcome| line(cells(outcome).each_ref().map(String::as_str)));
    format!("{}|{}|\n{}", line(headings), join(RULES, "|"), rows.collect::<String>())
}

fn cells(outcome: &Outcome) -> [String; COLUMNS] {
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
            Goal::AtLeast(limit) => Some(format!("≥ {}", quantity(limit, unit))),
            Goal::None => None,
        },
        outcome.meets_goal().map(|met| if met { "yes" } else { "**no**" }.to_owned()),
        ours.and_then(cpu),
        theirs.and_then(cpu),
    ];
    cells.map(Option::unwrap_or_default)
}
