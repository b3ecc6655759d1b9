use super::permission::{READ, WRITE};
use super::*;

fn register(routes: &mut Routes, name: &str, connection: u64, topic: &str) {
    assert!(try_register(routes, name, connection, topic));
}

fn try_register(routes: &mut Routes, name: &str, connection: u64, topic: &str) -> bool {
    let (cluster, address) = (format!("cluster-{name}"), format!("{name}:1"));
    let node = Node { cluster, address, connection, life_ms: connection * 100, ..Node::default() };
    let config = TopicConfig { perm: READ | WRITE, ..TopicConfig::default() };
    routes.register(name, 0, node, [(topic.to_owned(), config)].into()).is_ok()
}

fn brokers_of(routes: &Routes, topic: &str) -> Vec<String> {
    let brokers = routes.route(topic).map(|route| route.broker_datas).unwrap_or_default();
    brokers.into_iter().map(|broker| broker.broker_name).collect()
}

#[test]
fn registrations_add_up_and_end_with_their_newest_connection() {
    let mut routes = Routes::default();
    register(&mut routes, "a", 1, "x");
    register(&mut routes, "a", 2, "y");
    register(&mut routes, "b", 3, "x");
    routes.disconnect(1);
    assert_eq!(brokers_of(&routes, "x"), ["a", "b"]);
    routes.disconnect(2);
    assert_eq!(brokers_of(&routes, "x"), ["b"]);
    assert_eq!(routes.topics(), ["x"]);
    routes.expire(299);
    assert_eq!(routes.brokers().len(), 1);
    routes.expire(300);
    assert!(routes.brokers().is_empty() && routes.topics().is_empty());
}

#[test]
fn a_heartbeat_keeps_only_its_own_node() {
    let mut routes = Routes::default();
    ["a", "b"].into_iter().for_each(|name| register(&mut routes, name, 1, "x"));
    routes.handle_heartbeat("a", "a:1", 50);
    routes.handle_heartbeat("b", "elsewhere:1", 50);
    routes.expire(149);
    assert_eq!(brokers_of(&routes, "x"), ["a"]);
    routes.expire(150);
    assert_eq!(routes.route("x"), None);
}

#[test]
fn a_broker_stays_closed_for_writes_until_it_is_opened_or_its_master_leaves() {
    let mut routes = Routes::default();
    let permissions = |routes: &Routes, topic| {
        Vec::from_iter(routes.route(topic).unwrap().queue_datas.iter().map(|it| it.perm))
    };
    register(&mut routes, "a", 1, "x");
    register(&mut routes, "b", 2, "x");
    assert_eq!((routes.set_closed("a", true), routes.set_closed("c", true)), (1, 0));
    ["x", "y"].into_iter().for_each(|topic| register(&mut routes, "a", 1, topic));
    assert_eq!(permissions(&routes, "x"), [READ, READ | WRITE]);
    assert_eq!(permissions(&routes, "y"), [READ]);
    assert_eq!(routes.set_closed("a", false), 2);
    assert_eq!(permissions(&routes, "y"), [READ | WRITE]);

    routes.set_closed("a", true);
    routes.disconnect(1);
    register(&mut routes, "a", 3, "y");
    assert_eq!(permissions(&routes, "y"), [READ | WRITE]);
}

#[test]
fn a_master_that_has_been_replaced_cannot_take_its_place_back() {
    let mut routes = Routes::default();
    let mut register = |address: &str, id, epoch| {
        let node = Node { address: address.into(), epoch, ..Node::default() };
        routes.register("a", id, node, BTreeMap::new()).is_ok()
    };
    assert!(register("old", 0, 1) && register("new", 2, 1) && register("new", 0, 2));
    assert!(!register("old", 0, 1) && register("old", 1, 2));
    assert_eq!(routes.brokers()[0].broker_addrs, [(0, "new".into()), (1, "old".into())].into());
}

#[test]
fn past_a_limit_only_what_is_known_is_renewed() {
    let mut routes = Routes::default();
    assert!(!try_register(&mut routes, "a", 1, &"x".repeat(256)));
    (0..MAX_NODES).for_each(|n| register(&mut routes, &n.to_string(), 1, "x"));
    assert!(!try_register(&mut routes, "a", 1, "x"));
    register(&mut routes, "0", 2, "y");
    routes.disconnect(1);
    routes.delete_topic("y", None);
    assert_eq!(routes.placements, 1);
    routes.placements = MAX_PLACEMENTS;
    assert!(!try_register(&mut routes, "0", 2, "y") && try_register(&mut routes, "0", 2, "x"));
}

#[test]
fn a_topic_is_deleted_from_the_cluster_that_is_named() {
    let mut routes = Routes::default();
    register(&mut routes, "a", 1, "x");
    register(&mut routes, "b", 2, "x");
    routes.delete_topic("x", Some("cluster-a"));
    assert_eq!(brokers_of(&routes, "x"), ["b"]);
    routes.delete_topic("x", None);
    assert_eq!(routes.route("x"), None);
}
