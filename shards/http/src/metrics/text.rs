//! Prometheus's text format.

use std::fmt::{Display, Write};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Already escaped, and each with a comma before it.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Labels(String);

impl Labels {
    pub const NONE: Self = Self(String::new());

    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        let value =
            value.to_string().replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        self.0.extend([",", name, "=\"", &value, "\""]);
        self
    }
}

pub struct Exposition {
    text: String,
    /// Every series has these.
    common: Labels,
}

impl Exposition {
    pub fn new(common: Labels) -> Self {
        Self { text: String::new(), common }
    }

    /// A counter if its name ends in `_total`, and otherwise a gauge.
    pub fn family<'a>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (&'a Labels, impl Display)>,
    ) {
        self.describe(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help);
        series.into_iter().for_each(|(labels, value)| self.sample(name, labels, value));
    }

    /// A family with one series.
    pub fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, help, [(&Labels::NONE, value)]);
    }

    /// `counts` are of each bucket alone, and have one more than `bounds` for the rest.
    pub fn histogram(
        &mut self,
        (name, help): (&str, &str),
        labels: &Labels,
        bounds: &[f64],
        counts: &[u64],
        sum: f64,
    ) {
        self.describe(name, "histogram", help);
        let bounds = bounds.iter().map(f64::to_string).chain(["+Inf".into()]);
        let mut so_far = 0;
        for (index, bound) in bounds.enumerate() {
            so_far += counts.get(index).unwrap_or(&0);
            self.sample(&format!("{name}_bucket"), &labels.clone().with("le", bound), so_far);
        }
        self.sample(&format!("{name}_sum"), labels, sum);
        self.sample(&format!("{name}_count"), labels, so_far);
    }

    pub fn finish(self) -> String {
        self.text
    }

    fn describe(&mut self, name: &str, kind: &str, help: &str) {
        self.text.extend(["# HELP ", name, " ", help, "\n# TYPE ", name, " ", kind, "\n"]);
    }

    fn sample(&mut self, name: &str, Labels(own): &Labels, value: impl Display) {
        let common = self.common.0.trim_start_matches(',');
        writeln!(self.text, "{name}{{{common}{own}}} {value}").expect("a string takes any text");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_values_are_escaped_and_buckets_add_up() {
        let mut page = Exposition::new(Labels::NONE.with("node", "a\\\"} 1\nb"));
        page.histogram(("wait", "Waits."), &Labels::NONE, &[0.5], &[2, 3], 9.5);
        let expected = r#"# HELP wait Waits.
# TYPE wait histogram
wait_bucket{node="a\\\"} 1\nb",le="0.5"} 2
wait_bucket{node="a\\\"} 1\nb",le="+Inf"} 5
wait_sum{node="a\\\"} 1\nb"} 9.5
wait_count{node="a\\\"} 1\nb"} 5
"#;
        assert_eq!(page.finish(), expected);
    }
}
