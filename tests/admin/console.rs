//! The console, in headless Chromium. This sets the stage for `shards/http/browser-test`.

use std::process::Command;

use anyhow::{Context, Result};
use kerolox_harness::{Server, repository, run};

use crate::KEROLOX;
use crate::http::stage::{ACCESS_CONTROL, SECRET, Stage, furnish, slave_of};

const MARKUP: &str = "<img/src=x/onerror=alert(1)>";

#[test]
fn every_page_and_action_works_and_another_site_can_do_nothing() -> Result<()> {
    let settings = [
        "brokerName=broker-a",
        "cores=2",
        SECRET,
        "defaultTopicQueueNums=1",
        "transactionCheckInterval=3600000",
    ];
    let mut master = Server::started(&[KEROLOX], &settings)?;
    let mut stage = Stage::on(&master)?;
    stage.send(&Vec::from_iter((10..70).map(|number| format!("sensor-{number}"))), &[], "20 °C")?;
    // Each language has its own to change.
    for (topic, group) in [("orders-en", "billing-en"), ("orders-zh", "billing-zh")] {
        let marked = [
            ("UNIQ_KEY", &*topic.to_uppercase()),
            ("KEYS", MARKUP),
            ("TAGS", MARKUP),
            (MARKUP, MARKUP),
        ];
        stage.send(&[topic], &marked, &format!("</pre>{MARKUP}\u{202e}\x1b[2J灯"))?;
        stage.send(&[topic; 2], &[], "2 lamps")?;
        stage.dead_letter(group, topic)?;
        stage.commit(group, topic, 1)?;
        stage.send(
            &[topic],
            &[("UNIQ_KEY", "LATER"), ("KEYS", "later"), ("TIMER_DELAY_SEC", "3600")],
            MARKUP,
        )?;
        for key in ["kept", "dropped"] {
            let half = [
                ("UNIQ_KEY", &*format!("{topic}-{key}")),
                ("KEYS", key),
                ("TRAN_MSG", "true"),
                ("PGROUP", "shop"),
            ];
            stage.send(&[topic], &half, key)?;
        }
    }
    furnish(&master, &["shop-en", "shop-zh"])?;
    master.terminate()?;
    master.settings.extend(ACCESS_CONTROL.map(String::from));
    master.start()?;
    let slave = slave_of(&master)?;

    let mut node = Command::new("node");
    node.current_dir(repository().join("shards/http"))
        .arg("browser-test/console.test.js")
        .env("KEROLOX_MASTER", master.ports.http_address())
        .env("KEROLOX_SLAVE", slave.ports.http_address());
    run(&mut node)
        .map(drop)
        .context("it needs chromium on PATH, and the packages that test.sh installs")
}
