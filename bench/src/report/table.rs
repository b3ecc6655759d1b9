//! The results in Markdown.

use super::{Outcome, quantity};
use crate::scenarios::{Goal, Unit};
use crate::trial::Figure;

const COLUMNS: usize = 8;
const RULES: [&str; COLUMNS] = ["---", "--:", "--:", "--:", "--:", "---", "--:", "--:"];

/// A table of shapes beside a peer has all the columns.
pub const ALL: &[usize] = &[0, 1, 2, 3, 4, 5, 6, 7];
/// For rows that have only Kerolox's figure and its goal.
pub const SOLO: &[usize] = &[0, 1, 4, 5];

pub fn head(columns: &[usize]) -> String {
    let headings =
        ["", "Kerolox", "Peer", "Times better", "Target", "Met", "Our CPU a message", "The peer's"];
    format!("{}|{}|\n", line(headings, columns), join(RULES, columns, "|"))
}

pub fn rows(outcomes: &[Outcome], columns: &[usize]) -> String {
    outcomes.iter().map(|it| line(cells(it).each_ref().map(String::as_str), columns)).collect()
}

fn line(cells: [&str; COLUMNS], columns: &[usize]) -> String {
    format!("| {} |\n", join(cells, columns, " | "))
}

fn join(cells: [&str; COLUMNS], columns: &[usize], between: &str) -> String {
    Vec::from_iter(columns.iter().map(|&column| cells[column])).join(between)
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
        outcome.ratio_text().map(|text| match outcome.ratio() < Some(1.0) {
            true => format!("**{text}, loses**"),
            false => text,
        }),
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
