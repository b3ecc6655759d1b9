//! The results as pairs of bars. Rows have different units, so each pair has a scale of its own.

use svg::Document;
use svg::node::element::{Group, Rectangle, Text, Title};

use super::{Outcome, quantity};
use crate::scenarios::{Goal, Unit};

const SIDES: [&str; 2] = ["Kerolox", "Apache"];
const WIDTH: f64 = 720.0;
const MARGIN: f64 = 20.0;
const ROW_HEIGHT: f64 = 70.0;
const BARS_LEFT: f64 = 84.0;
const LONGEST_BAR: f64 = 520.0;
const BAR_HEIGHT: f64 = 16.0;
const BAR_GAP: f64 = 3.0;
const COLOURS: [&str; 2] = ["#d9531e", "#8794a1"];

/// Draws the rows whose goal is a ratio.
pub fn chart(outcomes: &[Outcome]) -> String {
    let rows: Vec<_> =
        outcomes.iter().filter(|it| matches!(it.row.goal, Goal::TimesBetter(_))).collect();
    let height = MARGIN + ROW_HEIGHT * rows.len() as f64;
    let mut document = Document::new()
        .set("viewBox", (0.0, 0.0, WIDTH, height))
        .set("width", WIDTH)
        .set("font-family", "sans-serif")
        .set("font-size", 13)
        .set("fill", "#1f2933")
        .add(Title::new(SIDES.join(" beside ")))
        // Its own background keeps the text legible on a dark page.
        .add(Rectangle::new().set("width", WIDTH).set("height", height).set("fill", "white"));
    for (index, outcome) in rows.into_iter().enumerate() {
        let top = MARGIN + ROW_HEIGHT * index as f64;
        document = document.add(row(outcome).set("transform", format!("translate(0 {top})")));
    }
    format!("{document}\n")
}

fn row(outcome: &Outcome) -> Group {
    let (label, unit) = (outcome.row.label, outcome.row.unit);
    let direction = if unit == Unit::MessagesPerSecond { "" } else { " (lower is better)" };
    let ratio = text(outcome.ratio_text().unwrap_or_default(), WIDTH - MARGIN, 0.0);
    let mut group = Group::new()
        .add(text(format!("{label}{direction}"), MARGIN, 0.0).set("font-weight", "bold"))
        .add(ratio.set("font-weight", "bold").set("text-anchor", "end").set("fill", COLOURS[0]));

    let largest = outcome.figures.iter().flatten().map(|it| it.value).fold(f64::EPSILON, f64::max);
    for (side, figure) in outcome.figures.iter().enumerate() {
        let Some(figure) = figure else { continue };
        let top = (BAR_HEIGHT + BAR_GAP) * (side + 1) as f64;
        let length = (LONGEST_BAR * figure.value / largest).ceil();
        let bar = Rectangle::new().set("x", BARS_LEFT).set("y", top).set("fill", COLOURS[side]);
        group = group
            .add(text(SIDES[side], MARGIN, top))
            .add(bar.set("width", length).set("height", BAR_HEIGHT))
            .add(text(quantity(figure.value, unit), BARS_LEFT + length + 2.0 * BAR_GAP, top));
    }
    group
}

/// Text that lines up with a bar whose top is at `top`.
fn text(content: impl Into<String>, x: f64, top: f64) -> Text {
    Text::new(content).set("x", x).set("y", top + BAR_HEIGHT - BAR_GAP)
}
