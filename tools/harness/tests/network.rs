//! A partition that dropped nothing would let every test of one pass.

use anyhow::Result;
use kerolox_harness::{Cut, Host, Network, eventually, run};

/// How many datagrams have come to a port on which nobody listens.
fn strays(host: &Host) -> Result<u64> {
    let counters = run(host.command("grep").args(["^Udp: [0-9]", "/proc/net/snmp"]))?;
    Ok(counters.split(' ').nth(2).unwrap_or_default().parse()?)
}

/// Whether a datagram arrives. Unless the machine is very busy, it does so within the send.
fn reaches(from: &Host, to: &Host) -> Result<bool> {
    let before = strays(to)?;
    let send = format!("echo >/dev/udp/{}/9", to.ip);
    run(from.command("bash").args(["-c", &send]))?;
    Ok(strays(to)? > before)
}

#[test]
fn a_cut_drops_what_it_names_and_nothing_else() -> Result<()> {
    let network = Network::new(3)?;
    let ([node, peer, third], clients) = ([0, 1, 2].map(|n| network.node(n)), network.clients());
    let ways = [(node, peer), (peer, node), (node, clients), (clients, node), (peer, third)];
    let open_ways_become = |expected: [bool; 5]| {
        eventually(&format!("the open ways are {expected:?}"), || {
            let open = ways.iter().map(|(from, to)| reaches(from, to));
            Ok(open.collect::<Result<Vec<_>>>()? == expected)
        })
    };
    for (cut, open) in [
        (Cut::Everybody, [false, false, false, false, true]),
        (Cut::Peers, [false, false, true, true, true]),
        (Cut::ToPeers, [false, true, true, true, true]),
        (Cut::FromPeers, [true, false, true, true, true]),
    ] {
        open_ways_become([true; 5])?;
        network.cut(0, cut)?;
        open_ways_become(open)?;
        network.heal()?;
    }
    Ok(())
}
