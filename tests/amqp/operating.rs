//! Queues and exchanges, as the command line and the metrics show them.

use std::process::Command;

use anyhow::Result;
use kerolox_harness::{Process, Server, assert_mentions, eventually, run};
use kerolox_wire::operation::MAX_ROWS;
use serde_json::{Value, json};

use crate::rig::{PATIENCE, kerolox, python, started};

const ODD_NAME: &str = "<script>alert(\"1\")</script>\n\x1b[2J\u{202e}\\&#%灯";
const GUARDED: [&str; 3] = [
    "authenticationEnabled=true",
    "authorizationEnabled=true",
    r#"initAuthenticationUser={"username":"root","password":"root"}"#,
];

/// Each one's password is their name, as `guest`'s is.
struct User<'a>(&'a Server, &'a str);

impl User<'_> {
    /// A function of `operating.py` and its arguments.
    fn step(&self, arguments: &str) -> Command {
        let mut command = python("operating.py");
        command.arg(format!("amqp://{0}:{0}@{1}/%2F", self.1, self.0.ports.amqp_address()));
        command.args(arguments.split(' '));
        command
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = kerolox(self.0, arguments);
        command.env("KEROLOX_USER", self.1).env("KEROLOX_SECRET", self.1);
        command
    }

    fn text(&self, arguments: &str) -> Result<String> {
        run(&mut self.command(arguments))
    }

    fn json(&self, arguments: &str) -> Result<Value> {
        Ok(serde_json::from_str(&run(self.command(arguments).arg("--json"))?)?)
    }

    fn exit_code(&self, arguments: &str) -> Result<i32> {
        Ok(self.command(arguments).output()?.status.code().unwrap_or(-1))
    }

    fn curl(&self, path: &str) -> Command {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--noproxy", "*", "--user", &format!("{0}:{0}", self.1)]);
        curl.arg(format!("http://{}/{path}", self.0.ports.http_address()));
        curl
    }

    fn api(&self, operation: &Value) -> Result<String> {
        run(self.curl("api").arg("--json").arg(operation.to_string()))
    }

    /// The series of one metric, each from its `vhost` label on.
    fn series(&self, name: &str) -> Result<Vec<String>> {
        let (page, start) = (run(&mut self.curl("metrics"))?, format!("{name}{{"));
        let lines = page.lines().filter(|line| line.starts_with(&start));
        Ok(lines.filter_map(|line| Some(line[line.find("vhost=")?..].to_owned())).collect())
    }
}

/// These fields of each row.
fn columns(rows: &Value, fields: &[&str]) -> Value {
    let rows = rows.as_array().expect("rows").iter();
    rows.map(|row| Value::from_iter(fields.iter().map(|field| row[field].clone()))).collect()
}

#[test]
fn queues_are_shown_purged_and_deleted() -> Result<()> {
    let server = started(&[])?;
    let user = User(&server, "guest");
    run(&mut user.step("furnish / shop"))?;
    let holder = Process::spawn(&mut user.step("hold"))?;
    holder.wait_for_line("holding", PATIENCE)?;

    let depths = ["name", "ready", "unacknowledged", "consumers"];
    let flags = ["isDurable", "isExclusive", "isAutoDelete"];
    assert_eq!(
        columns(&user.json("queue list --vhost /")?, &[&depths[..], &flags].concat()),
        json!([
            ["(others)", 0, 0, 0, true, false, false],
            [ODD_NAME, 2, 0, 0, true, false, false],
            ["mine", 0, 0, 0, false, true, true],
            ["orders", 2, 1, 1, true, false, false],
        ])
    );
    let orders = user.json("queue list ORDER")?;
    assert_eq!(columns(&orders, &["vhost", "ready"]), json!([["/", 2], ["shop", 3]]));
    assert_eq!(orders[0]["arguments"]["x-max-length"], "100");
    assert!(orders[0]["storedBytes"].as_u64() > Some(0));

    let table = user.text("queue list")?;
    assert_eq!(table.lines().count(), 8, "{table}");
    assert_mentions(&table, &[r"</script>\n\u{1b}[2J\u{202e}", "exclusive,auto-delete"]);
    let odd = user.text(&format!("queue show {ODD_NAME}"))?;
    assert_mentions(&odd, &["sorter", "colour=<b>red</b> or signed or size=-7 or urgent=true"]);

    for (name, value) in [
        ("rabbitmq_queue_messages_ready", 2),
        ("rabbitmq_queue_messages_unacked", 1),
        ("rabbitmq_queue_messages", 3),
        ("rabbitmq_queue_consumers", 1),
        ("kerolox_queue_messages_in_total", 3),
        ("kerolox_queue_messages_out_total", 1),
    ] {
        let series = user.series(name)?;
        let wanted = format!(r#"vhost="/",queue="orders"}} {value}"#);
        assert!(series.contains(&wanted), "{name}: {series:?}");
    }
    let escaped =
        "vhost=\"/\",queue=\"<script>alert(\\\"1\\\")</script>\\n\x1b[2J\u{202e}\\\\&#%灯\"} 2";
    assert!(user.series("rabbitmq_queue_messages")?.contains(&escaped.to_owned()));

    for (arguments, code) in [
        ("queue purge orders", 6),
        ("queue delete orders", 6),
        ("queue show absent", 3),
        ("queue purge orders --vhost absent --yes", 3),
    ] {
        assert_eq!(user.exit_code(arguments)?, code, "{arguments}");
    }
    assert_mentions(&user.text("queue purge orders --yes")?, &["dropped 2 messages"]);
    assert_eq!(columns(&user.json("queue show orders")?, &depths), json!([["orders", 0, 1, 1]]));
    user.text("queue delete mine --yes")?;
    assert_mentions(&user.text("queue delete orders --yes")?, &["with 1 messages"]);
    holder.wait_for_line("cancelled", PATIENCE)?;
    user.text(&format!("queue delete {ODD_NAME} --vhost shop --yes"))?;
    assert_eq!(
        columns(&user.json("queue list")?, &["vhost", "name", "ready"]),
        json!([
            ["/", "(others)", 0],
            ["/", ODD_NAME, 2],
            ["shop", "(others)", 0],
            ["shop", "orders", 3]
        ])
    );
    Ok(())
}

#[test]
fn exchanges_are_shown_with_their_bindings() -> Result<()> {
    let server = started(&[])?;
    let user = User(&server, "guest");
    run(&mut user.step("furnish / shop"))?;
    let fields = ["name", "type", "isInternal", "alternate", "bindings"];
    assert_eq!(
        columns(&user.json("exchange list --vhost shop")?, &fields),
        json!([
            ["events", "topic", false, "unrouted", 2],
            ["sorter", "headers", true, null, 1],
            ["unrouted", "fanout", false, null, 0],
        ])
    );
    let sorter = &user.json("exchange show sorter --vhost shop")?[0];
    let bindings = |way: &str| {
        columns(&sorter[way]["rows"], &["source", "key", "destination", "isToExchange"])
    };
    assert_eq!(bindings("incoming"), json!([["events", "#", "sorter", true]]));
    assert_eq!(bindings("outgoing"), json!([["sorter", "", ODD_NAME, false]]));
    assert_mentions(&user.text("exchange show events")?, &["unrouted", "order.*", "sorter"]);
    assert_eq!(user.exit_code("exchange show orders")?, 3);
    let events = r#"vhost="shop",exchange="events",type="topic"} 2"#.to_owned();
    assert!(user.series("rabbitmq_cluster_exchange_bindings")?.contains(&events));
    Ok(())
}

#[test]
fn each_row_needs_the_rights_of_its_topic() -> Result<()> {
    let server = started(&GUARDED)?;
    let (root, alice) = (User(&server, "root"), User(&server, "alice"));
    run(&mut root.step("furnish / shop"))?;
    let holder = Process::spawn(&mut root.step("hold"))?;
    holder.wait_for_line("holding", PATIENCE)?;
    let password = tempfile::NamedTempFile::new()?;
    std::fs::write(&password, "alice")?;
    root.text(&format!("user create alice --password-file {}", password.path().display()))?;
    for right in [
        "Cluster:DefaultCluster Get",
        "Topic:shop/orders Get",
        "Topic:shop/events Get",
        "Topic:mine Sub",
        "Topic:(others) Sub",
    ] {
        root.text(&format!("user grant alice {right}"))?;
    }

    let names = |arguments| alice.json(arguments).map(|rows| columns(&rows, &["vhost", "name"]));
    assert_eq!(names("queue list")?, json!([["/", "(others)"], ["/", "mine"], ["shop", "orders"]]));
    assert_eq!(names("exchange list")?, json!([["shop", "events"]]));
    let events = &alice.json("exchange show events --vhost shop")?[0];
    assert_eq!(columns(&events["outgoing"]["rows"], &["destination"]), json!([["orders"]]));
    let mut series = alice.series("rabbitmq_queue_messages")?;
    series.sort();
    assert_eq!(
        series,
        [
            r#"vhost="",queue="(others)"} 7"#,
            r#"vhost="/",queue="(others)"} 0"#,
            r#"vhost="/",queue="mine"} 0"#,
            r#"vhost="shop",queue="orders"} 3"#,
        ]
    );
    for (arguments, code) in [
        ("queue show orders", 4),
        // It does not learn which exist.
        ("queue show absent", 4),
        ("exchange show events", 4),
        ("queue purge orders --vhost shop --yes", 4),
        ("queue delete orders --vhost shop --yes", 4),
        // It is another connection's.
        ("queue purge mine --yes", 4),
        ("queue delete mine --yes", 4),
        ("queue purge (others) --yes", 0),
        ("queue delete (others) --yes", 0),
    ] {
        assert_eq!(alice.exit_code(arguments)?, code, "{arguments}");
    }
    Ok(())
}

#[test]
fn a_crowd_comes_in_pages_and_in_a_bounded_number_of_series() -> Result<()> {
    const COUNT: usize = MAX_ROWS + 20;
    let server = started(&["flushDiskType=ASYNC_FLUSH"])?;
    let user = User(&server, "guest");
    run(&mut user.step(&format!("crowd {COUNT}")))?;
    let names = |range: std::ops::Range<usize>| {
        Value::from_iter(range.map(|number| json!([format!("{number:06}")])))
    };
    for (limit, listed) in [(3, 3), (MAX_ROWS + 5, MAX_ROWS + 5), (9 * MAX_ROWS, COUNT)] {
        let rows = user.json(&format!("queue list --limit {limit}"))?;
        assert_eq!(columns(&rows, &["name"]), names(0..listed));
    }
    let page = user.api(&json!({"op": "queues", "skip": 500, "limit": 50}))?;
    let page: Value = serde_json::from_str(&page)?;
    assert_eq!(columns(&page["rows"], &["name"]), names(500..550));
    assert_eq!(page["total"], COUNT);
    let shown = format!("showing {MAX_ROWS} of {COUNT} bindings");
    assert_mentions(&user.text("exchange show all --vhost crowd")?, &[&shown]);

    let ready = user.series("rabbitmq_queue_messages_ready")?;
    assert_eq!(ready.len(), MAX_ROWS + 1);
    assert!(ready.contains(&format!(r#"vhost="crowd",queue="{:06}"}} 1"#, COUNT - 1)));
    let bindings = user.series("rabbitmq_cluster_exchange_bindings")?;
    assert_eq!(bindings.len(), MAX_ROWS + 1);
    assert!(bindings.contains(&format!(r#"vhost="crowd",exchange="all",type="fanout"}} {COUNT}"#)));
    Ok(())
}

#[test]
fn a_slave_shows_queues_and_changes_none() -> Result<()> {
    let master = started(&["brokerName=a"])?;
    run(&mut User(&master, "guest").step("furnish /"))?;
    let address = format!("haMasterAddress=127.0.0.1:{}", master.ports.replication());
    let slave = started(&["brokerName=a", "brokerRole=SLAVE", "brokerId=1", &address])?;
    let ask = |op| User(&slave, "guest").api(&json!({"op": op, "vhost": "/", "name": "orders"}));
    eventually("the slave has the messages", || Ok(ask("queue")?.contains(r#""ready":3"#)))?;
    for op in ["purgeQueue", "deleteQueue"] {
        assert_mentions(&ask(op)?, &["is a slave"]);
    }
    Ok(())
}
