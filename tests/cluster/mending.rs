//! Damage that a replica mends from another, with nobody's help.

use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use kerolox_harness::assert_mentions;

use crate::rig::{Cluster, Contents, TOPIC, send};

const SMALL_SEGMENTS: &str = "mappedFileSizeCommitLog=1048576";

fn segments(cluster: &Cluster, node: usize) -> Result<Vec<PathBuf>> {
    let files = std::fs::read_dir(cluster.nodes[node].store().join("log-1"))?;
    let mut paths = Vec::from_iter(files.flatten().map(|file| file.path()));
    paths.retain(|path| path.extension().is_some_and(|it| it == "segment"));
    paths.sort();
    Ok(paths)
}

fn spoil(cluster: &Cluster, node: usize, at: u64) -> Result<()> {
    let first = segments(cluster, node)?.into_iter().next().context("no segment")?;
    spoil_file(first, at)
}

fn spoil_file(path: PathBuf, at: u64) -> Result<()> {
    Ok(std::fs::File::options().write(true).open(path)?.write_all_at(&[0xEE; 20_000], at)?)
}

/// With more than the cache holds, so that the first segment is read from the disk.
fn fill(cluster: &Cluster, master: usize) -> Result<Contents> {
    let (mut client, mut sent) = (cluster.connect(master)?, Contents::new());
    (0..16).try_for_each(|_| send(&mut client, TOPIC, (512, 8 << 10), &mut sent))?;
    Ok(sent)
}

fn count(cluster: &Cluster, node: usize, text: &str) -> usize {
    cluster.nodes[node].log().matches(text).count()
}

#[test]
fn a_damaged_master_makes_way_and_is_mended_and_a_store_that_will_not_open_is_too() -> Result<()> {
    let mut cluster = Cluster::with_failover(&[SMALL_SEGMENTS])?;
    (0..3).try_for_each(|node| cluster.start(node, &["cores=1"]))?;
    let damaged = cluster.wait_until_all_are_in_sync()?;
    let (sent, copies) = (fill(&cluster, damaged)?, count(&cluster, damaged, "copying a log"));
    spoil(&cluster, damaged, 200_000)?;
    cluster.wait_for_contents(damaged, TOPIC, &sent)?;
    assert_ne!(cluster.wait_until_all_are_in_sync()?, damaged);
    assert_eq!(count(&cluster, damaged, "mended from the master"), 1);

    cluster.assert_stops_with_a_sound_store(damaged)?;
    std::fs::remove_file(&segments(&cluster, damaged)?[1])?;
    cluster.start(damaged, &[])?;
    cluster.wait_for_contents(damaged, TOPIC, &sent)?;
    assert_eq!(count(&cluster, damaged, "copying a log"), copies);

    // Nothing of its own is left to vouch for the master's blocks.
    cluster.assert_stops_with_a_sound_store(damaged)?;
    std::fs::write(segments(&cluster, damaged)?.last().context("no segment")?, "")?;
    cluster.start(damaged, &[])?;
    cluster.wait_for_contents(damaged, TOPIC, &sent)?;
    assert_eq!(count(&cluster, damaged, "copying a log"), copies + 1);
    cluster.wait_until_all_are_in_sync()?;
    cluster.assert_stops_with_a_sound_store(damaged)
}

#[test]
fn a_chosen_master_and_its_slave_mend_each_other_by_swapping_places() -> Result<()> {
    let mut cluster = Cluster::new(2, &[SMALL_SEGMENTS])?;
    let (as_master, as_slave) =
        (["brokerRole=SYNC_MASTER", "brokerId=0"], ["brokerRole=SLAVE", "brokerId=1"]);
    cluster.start(0, &as_master)?;
    cluster.start(1, &as_slave)?;
    let sent = fill(&cluster, cluster.wait_for_master(&[0])?)?;
    cluster.wait_for_contents(1, TOPIC, &sent)?;
    (0..2).try_for_each(|node| cluster.assert_stops_with_a_sound_store(node))?;
    spoil(&cluster, 0, 100_000)?;
    // In another segment, since a block can be as long as one, and neither could mend a block that both have lost.
    let later = segments(&cluster, 1)?.into_iter().skip(1).take(4);
    let longest = later.max_by_key(|path| path.metadata().map_or(0, |it| it.len()));
    spoil_file(longest.context("no second segment")?, 100_000)?;

    cluster.start(0, &[])?;
    cluster.start(1, &[])?;
    assert_mentions(
        &cluster.read(0, TOPIC).err().context("damage was served")?.to_string(),
        &["damaged"],
    );
    cluster.wait_for_contents(1, TOPIC, &sent)?;

    assert!(cluster.nodes[0].terminate()?.success());
    cluster.assert_stops_with_a_sound_store(1)?;
    cluster.start(1, &as_master)?;
    cluster.start(0, &as_slave)?;
    cluster.wait_for_contents(0, TOPIC, &sent)?;
    cluster.assert_stops_with_a_sound_store(0)
}
