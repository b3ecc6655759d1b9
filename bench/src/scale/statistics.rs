//! Summing up samples.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::trial::Figure;

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> Result<f64> {
    percentile(samples, 50)
}

pub fn p99(samples: impl IntoIterator<Item = f64>) -> Result<f64> {
    percentile(samples, 99)
}

pub fn peak(samples: impl IntoIterator<Item = f64>) -> Result<f64> {
    percentile(samples, 100)
}

/// The least sample that so many in a hundred do not exceed.
fn percentile(samples: impl IntoIterator<Item = f64>, percent: usize) -> Result<f64> {
    let mut samples = Vec::from_iter(samples);
    ensure!(!samples.is_empty(), "nothing was measured");
    let index = (samples.len() * percent).div_ceil(100) - 1;
    Ok(*samples.select_nth_unstable_by(index, f64::total_cmp).1)
}

/// For a row that judges a change, and the two under it that show what changed.
pub fn change(before: f64, after: f64) -> [Figure; 3] {
    [after / before, before, after].map(Figure::plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_rank() {
        let thousand = || (1..=1000).rev().map(f64::from);
        assert_eq!((p99(thousand()).unwrap(), peak(thousand()).unwrap()), (990.0, 1000.0));
        assert_eq!(median([9.0, 1.0, 2.0]).unwrap(), 2.0);
        assert!(p99([]).is_err());
    }
}
