//! Sends under access control and under TLS, beside Apache with the same setting.

use anyhow::{Result, ensure};
use kerolox_loadgen::{Limit, Load, Pace, Target, send};
use procfs::process::{MMapPath, Process};

use crate::brokers::Shape;
use crate::measure::{self, BODY_BYTES, IN_FLIGHT};
use crate::scenarios::{Goal, Scenario, both, rate};
use crate::trial::{Figure, Trial};

const GOAL: Goal = Goal::TimesBetter(3.0);

pub const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "acl",
        setups: &both(Shape::WithAcl),
        from_start_up: false,
        rows: &[rate("1 KiB sends with ACL, 1,024 in flight", GOAL)],
        measure: guarded_sends,
    },
    Scenario {
        name: "tls",
        setups: &both(Shape::WithTls),
        from_start_up: false,
        rows: &[rate("1 KiB sends with TLS, 1,024 in flight", GOAL)],
        measure: |trial| check_native_tls(trial).and_then(|()| guarded_sends(trial)),
    },
];

fn guarded_sends(trial: &Trial) -> Result<Vec<Figure>> {
    let stranger = Target { credentials: None, tls: None, ..trial.topic("stranger")? };
    let one = Load { body_bytes: BODY_BYTES, pace: Pace::InFlight(1), limit: Limit::sends(1) };
    let is_let_in = send(&stranger, &one).is_ok_and(|sent| sent.report.messages > 0);
    ensure!(!is_let_in, "the broker takes a send that is neither signed nor encrypted");
    measure::sends(trial, BODY_BYTES, IN_FLIGHT)
}

/// If BoringSSL does not load, Apache quietly uses the JDK's TLS, which is slower.
fn check_native_tls(trial: &Trial) -> Result<()> {
    let maps = Process::new(trial.broker.process_id().try_into()?)?.maps()?;
    let is_loaded = maps.iter().any(
        |map| matches!(&map.pathname, MMapPath::Path(path) if path.to_string_lossy().contains("tcnative")),
    );
    ensure!(is_loaded || !trial.product.runs_on_vm(), "Apache has not loaded netty-tcnative");
    Ok(())
}
