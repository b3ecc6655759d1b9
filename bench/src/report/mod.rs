//! The results, judged against their goals and put into words.

mod chart;
mod page;
mod table;

pub use page::Page;

use crate::scenarios::{Goal, Row, Unit};
use crate::trial::Figure;

/// Of one suite.
pub struct Results {
    pub outcomes: Vec<Outcome>,
    pub machine: String,
    pub peer: Option<String>,
}

impl Results {
    /// With what it was measured on.
    pub fn table(&self) -> String {
        let columns = if self.peer.is_some() { table::ALL } else { table::SOLO };
        let (head, rows) = (table::head(columns), table::rows(&self.outcomes, columns));
        let peer = self.peer.as_ref().map(|peer| format!(" The peer is {peer}."));
        format!("{head}{rows}\n{}{}\n", self.machine, peer.unwrap_or_default())
    }
}

pub struct Outcome {
    pub row: &'static Row,
    /// Kerolox's, then its peer's. A broker that was left out has none.
    pub figures: [Option<Figure>; 2],
}

impl Outcome {
    /// How many times better Kerolox did. A figure too small to measure gives no ratio.
    fn ratio(&self) -> Option<f64> {
        let (ours, theirs) = (self.figures[0]?.value, self.figures[1]?.value);
        let ratio = match self.row.unit {
            Unit::MessagesPerSecond => ours / theirs,
            Unit::Cost(_) | Unit::Ratio => theirs / ours,
        };
        ratio.is_finite().then_some(ratio)
    }

    /// Rounded down, so that a near miss never reads as the goal.
    fn ratio_text(&self) -> Option<String> {
        self.ratio().map(|ratio| format!("{:.1}×", (ratio * 10.0).floor() / 10.0))
    }

    fn meets_goal(&self) -> Option<bool> {
        match self.row.goal {
            Goal::TimesBetter(goal) => Some(self.ratio()? >= goal),
            Goal::AtMost(limit) => Some(self.figures[0]?.value <= limit),
            Goal::AtLeast(limit) => Some(self.figures[0]?.value >= limit),
            Goal::None => None,
        }
    }
}

pub fn quantity(value: f64, unit: Unit) -> String {
    match unit {
        Unit::MessagesPerSecond => format!("{}/s", number(value)),
        Unit::Cost(unit) => format!("{} {unit}", number(value)),
        Unit::Ratio => format!("{}×", number(value)),
    }
}

/// Three significant digits, which is more than two runs agree on.
fn number(value: f64) -> String {
    let magnitude = if value > 0.0 { value.log10().floor() as i32 } else { 0 };
    let step = 10_f64.powi(magnitude - 2);
    let decimals = (2 - magnitude).max(0) as usize;
    let digits = format!("{:.decimals$}", (value / step).round() * step);
    if decimals > 0 {
        return digits.trim_end_matches('0').trim_end_matches('.').to_owned();
    }
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATE: Row =
        Row { label: "a < b", unit: Unit::MessagesPerSecond, goal: Goal::TimesBetter(10.0) };
    const DELAY: Row = Row { label: "delay", unit: Unit::Cost("ms"), goal: Goal::TimesBetter(4.0) };
    const SIZE: Row = Row { label: "size", unit: Unit::Cost("MB"), goal: Goal::AtMost(64.0) };

    fn outcome(row: &'static Row, ours: f64, theirs: Option<f64>) -> Outcome {
        Outcome { row, figures: [Some(ours), theirs].map(|value| value.map(Figure::plain)) }
    }

    #[test]
    fn numbers_keep_three_digits() {
        let values = [0.0, 0.04567, 1.2, 64.0, 99.96, 300.0, 999.7, 48_349.0, 1_234_567.0];
        let expected = ["0", "0.0457", "1.2", "64", "100", "300", "1,000", "48,300", "1,230,000"];
        assert_eq!(values.map(number), expected);
    }

    #[test]
    fn rows_are_judged_in_the_direction_of_their_unit() {
        for (outcome, expected) in [
            (outcome(&RATE, 1000.0, Some(100.0)), "| 1,000/s | 100/s | 10.0× | 10× | yes |"),
            (outcome(&RATE, 999.0, Some(100.0)), "| 999/s | 100/s | 9.9× | 10× | **no** |"),
            (outcome(&RATE, 999.0, None), "| 999/s |  |  | 10× |  |"),
            (outcome(&DELAY, 1.0, Some(5.0)), "| 1 ms | 5 ms | 5.0× | 4× | yes |"),
            (outcome(&DELAY, 5.0, Some(1.0)), "| 5 ms | 1 ms | **0.2×, loses** | 4× | **no** |"),
            (outcome(&SIZE, 0.0, Some(9.0)), "| 0 MB | 9 MB |  | ≤ 64 MB | yes |"),
            (outcome(&SIZE, 65.0, None), "| 65 MB |  |  | ≤ 64 MB | **no** |"),
        ] {
            let table = table::rows(&[outcome], table::ALL);
            assert!(table.contains(expected), "{table}");
        }
    }

    #[test]
    fn a_solo_table_has_no_columns_for_a_peer() {
        const GROWTH: Row = Row { label: "growth", unit: Unit::Ratio, goal: Goal::AtMost(2.0) };
        let expected = "|  | Kerolox | Target | Met |\n|---|--:|--:|---|\n\
                        | growth | 2.5× | ≤ 2× | **no** |\n\nHere.\n";
        let outcomes = vec![outcome(&GROWTH, 2.5, None)];
        assert_eq!(Results { outcomes, machine: "Here.".into(), peer: None }.table(), expected);
    }

    #[test]
    fn refusals_are_shown_beside_their_figure() {
        let refusing = Figure { refused: 7, ..Figure::plain(100.0) };
        let table =
            table::rows(&[Outcome { row: &RATE, figures: [None, Some(refusing)] }], table::ALL);
        assert!(table.contains("| 100/s (7 refused) |"), "{table}");
    }

    #[test]
    fn the_chart_draws_the_rows_that_aim_at_a_ratio() {
        let chart =
            chart::chart(&[outcome(&RATE, 1000.0, Some(50.0)), outcome(&SIZE, 1.0, Some(2.0))]);
        assert!(chart.contains("a &lt; b") && chart.contains("20.0×"), "{chart}");
        assert!(!chart.contains(" MB"), "{chart}");
    }
}
