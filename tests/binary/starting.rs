//! What stops a broker from starting, and what it then says.

use std::fs;
use std::net::TcpListener;

use anyhow::Result;
use kerolox_harness::Server;

use crate::{KEROLOX, assert_mentions, broker, complaint, connect, read_queue};

#[test]
fn a_second_process_on_the_same_store_is_refused() -> Result<()> {
    let first = broker(&[])?;
    let second =
        Server::new(&[KEROLOX], &[&format!("storePathRootDir={}", first.store().display())])?;
    assert_mentions(
        &complaint(&mut second.command())?,
        &["in use by another process", "storePathRootDir"],
    );
    let mut client = connect(&first)?;
    client.send("t", 0, "", b"still here");
    client.reply()?.success().map(drop)
}

#[test]
fn a_second_process_on_the_same_port_is_refused_before_it_makes_a_store() -> Result<()> {
    let first = broker(&[])?;
    for (key, port) in
        [("listenPort", first.ports.broker), ("namesrvListenPort", first.ports.name_server)]
    {
        let second = Server::new(&[KEROLOX], &[&format!("{key}={port}")])?;
        assert_mentions(&complaint(&mut second.command())?, &[&port.to_string(), "in use", key]);
        assert!(!second.store().exists());
    }
    let server = Server::new(&[KEROLOX], &[])?;
    let _vip = TcpListener::bind(("127.0.0.1", server.ports.broker - 2))?;
    assert_mentions(&complaint(&mut server.command())?, &["VIP port"]);
    Ok(())
}

#[test]
fn an_unwritable_store_is_named() -> Result<()> {
    let server = Server::new(&[KEROLOX], &["storePathRootDir=/proc/kerolox"])?;
    assert_mentions(&complaint(&mut server.command())?, &["/proc/kerolox", "Set storePathRootDir"]);
    Ok(())
}

#[test]
fn an_apache_store_is_left_alone() -> Result<()> {
    let server = Server::new(&[KEROLOX], &[])?;
    fs::create_dir_all(server.store().join("commitlog"))?;
    fs::write(server.store().join("commitlog/00000000000000000000"), "theirs")?;
    assert_mentions(&complaint(&mut server.command())?, &["Apache RocketMQ store"]);
    assert_eq!(fs::read_dir(server.store())?.count(), 1);
    Ok(())
}

#[test]
fn a_low_limit_on_locked_memory_is_named() -> Result<()> {
    let server = Server::new(&["prlimit", "--memlock=65536:65536", KEROLOX], &[])?;
    assert_mentions(&complaint(&mut server.command())?, &["64 KiB", "ulimit -l"]);
    Ok(())
}

#[test]
fn a_store_that_has_lost_a_log_is_refused() -> Result<()> {
    for (lost, named) in [("log-0", "lacks topics"), ("log-2", "missing")] {
        let mut server = broker(&[])?;
        let mut client = connect(&server)?;
        client.send("t", 0, "", b"body");
        client.reply()?.success()?;
        server.kill();
        fs::remove_dir_all(server.store().join(lost))?;
        // The first refusal must not leave the store looking sound.
        for _ in 0..2 {
            assert_mentions(&complaint(&mut server.command())?, &[lost, named]);
        }
    }
    Ok(())
}

#[test]
fn a_store_opens_with_any_number_of_cores() -> Result<()> {
    let mut server = broker(&["cores=3"])?;
    for (round, cores) in [1, 5, 2, 3].into_iter().enumerate() {
        let mut client = connect(&server)?;
        for (topic, queue) in (0..=round).flat_map(|topic| (0..8).map(move |queue| (topic, queue)))
        {
            let name = format!("t{topic}");
            client.send(&name, queue as i32, "", &[round as u8]);
            client.reply()?.success()?;
            let expected: Vec<_> = (topic..=round).map(|round| vec![round as u8]).collect();
            assert_eq!(read_queue(&mut client, &name, queue)?, expected);
        }
        server.kill();
        server.settings.push(format!("cores={cores}"));
        server.start()?;
    }
    Ok(())
}

/// As a broker that was killed a moment ago does.
#[test]
fn a_port_that_is_about_to_be_freed_is_waited_for() -> Result<()> {
    let mut server = broker(&[])?;
    assert!(server.terminate()?.success());
    let holder = kerolox_runtime::net::listen(server.ports.name_server_address().parse()?)?;
    std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        drop(holder);
    });
    server.start()
}

/// Nothing short of cutting the power shows a missing sync, so this looks at how files are opened.
#[test]
fn segments_are_written_directly_and_by_default_durably() -> Result<()> {
    for (settings, durable) in
        [(&["cores=1"][..], true), (&["cores=1", "flushDiskType=ASYNC_FLUSH"], false)]
    {
        let server = broker(settings)?;
        let mut client = connect(&server)?;
        client.send("t", 0, "", b"body");
        client.reply()?.success()?;
        let process = std::path::PathBuf::from(format!("/proc/{}", server.process_id()?));
        let mut direct = Vec::new();
        for descriptor in fs::read_dir(process.join("fd"))? {
            let descriptor = descriptor?;
            if fs::read_link(descriptor.path())
                .is_ok_and(|path| path.starts_with(server.store().join("log-1")))
            {
                let about =
                    fs::read_to_string(process.join("fdinfo").join(descriptor.file_name()))?;
                let flags = about.lines().find_map(|line| line.strip_prefix("flags:")).unwrap();
                direct.extend(
                    Some(i32::from_str_radix(flags.trim(), 8)?).filter(|f| f & libc::O_DIRECT != 0),
                );
            }
        }
        assert!(
            !direct.is_empty()
                && direct.iter().all(|flags| (flags & libc::O_DSYNC != 0) == durable)
        );
    }
    Ok(())
}
