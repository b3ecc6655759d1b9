//! The ports, and the address that clients are given.

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr, TcpListener, ToSocketAddrs, UdpSocket};

use kerolox_messaging::Advertised;

use super::report::Report;
use crate::config::{BrokerConfig, Config, Network};
use crate::serve::cannot_listen;

/// With `is_served`, a process has the store, and so very likely the ports.
pub fn check_ports(report: &mut Report, config: &Config, broker: &BrokerConfig, is_served: bool) {
    const SUBJECT: &str = "port";
    let ports = [
        (config.name_server_port, "namesrvListenPort"),
        (Some(broker.front_end.port), "listenPort"),
        (Some(broker.front_end.port - 2), "listenPort (the VIP port is two below it)"),
        (broker.front_end.grpc_port, "grpcServerPort"),
        (broker.front_end.kafka_port, "kafkaListenPort"),
        (broker.front_end.amqp_port, "amqpListenPort"),
        (broker.replica.port, "haListenPort"),
        (Some(broker.http.port), "httpListenPort"),
        (config.cluster.vote.as_ref().map(|vote| vote.port), "controllerListenPort"),
    ];
    let ports: Vec<_> = ports.into_iter().filter_map(|(port, key)| Some((port?, key))).collect();
    for (index, &(port, key)) in ports.iter().enumerate() {
        if let Some((_, other)) = ports[..index].iter().find(|&&(taken, _)| taken == port) {
            report.fail(SUBJECT, format!("{port} is both {other} and {key}. Change one of them"));
            continue;
        }
        for address in config.network.listen_on.iter().map(|&ip| SocketAddr::new(ip, port)) {
            match TcpListener::bind(address) {
                Ok(_) => report.ok(SUBJECT, format!("{address} is free for {key}")),
                Err(error) if error.kind() == ErrorKind::AddrInUse && is_served => report.warn(
                    SUBJECT,
                    format!("{address} is in use. Unless that is this broker, change {key}"),
                ),
                Err(error) => report.fail(SUBJECT, cannot_listen(address, error, key)),
            }
        }
    }
}

pub fn check_address(report: &mut Report, network: &Network, name_servers: &[String]) {
    const SUBJECT: &str = "address";
    let outside = find_outside(report, name_servers);
    let (given, ip, is_name) = match network.advertised(false) {
        Advertised::Ip(ip) => (ip.to_string(), ip, false),
        Advertised::Name(name, ip) => (format!("{name} ({ip})"), ip, name != "localhost"),
        Advertised::Facing => {
            return report.ok(
                SUBJECT,
                "clients are given the address that this machine has on their or the name \
                 server's network. Behind NAT or in a container, set brokerIP1",
            );
        }
    };
    let given = format!("clients are given {given}");
    let remedy = "Set brokerIP1 to an address at which they reach this machine";
    match (ip.is_loopback(), outside) {
        (true, Some(outside)) => report.fail(
            SUBJECT,
            format!(
                "{given}, which is loopback, so the broker will not register with {outside} on \
                 another machine. {remedy}"
            ),
        ),
        (true, None) if is_name => report.warn(
            SUBJECT,
            format!("{given}, a name that means loopback here. {remedy}, or correct /etc/hosts"),
        ),
        (true, None) => report.ok(SUBJECT, format!("{given}, so they must be on this machine")),
        (false, _) if is_ours(ip) => report.ok(SUBJECT, format!("{given}, which is this machine")),
        (false, _) => report.warn(
            SUBJECT,
            format!(
                "{given}, which is not this machine. That works only if it forwards listenPort \
                 here. If it does not, change brokerIP1"
            ),
        ),
    }
}

/// The first of the name servers that is on another machine. None of them is contacted.
fn find_outside<'a>(report: &mut Report, name_servers: &'a [String]) -> Option<&'a String> {
    let mut outside = None;
    for address in name_servers {
        match address.to_socket_addrs().map(|mut found| found.any(|it| is_ours(it.ip()))) {
            Ok(true) => {}
            Ok(false) => outside = outside.or(Some(address)),
            Err(error) => report.warn(
                "name server",
                format!("{address} does not resolve: {error}. Correct namesrvAddr, or the DNS"),
            ),
        }
    }
    outside
}

fn is_ours(ip: IpAddr) -> bool {
    ip.is_loopback() || UdpSocket::bind((ip, 0)).is_ok()
}
