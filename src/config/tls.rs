//! The `tls.*` keys, which Apache takes from system properties and `tls.properties`.

use anyhow::{Context, Result, bail, ensure};
use kerolox_tls::{ClientAuth, KeyPair, Settings, Tls, Versions};

use super::entries::{Entries, choose};
use super::path;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Disabled,
    Permissive,
    Enforcing,
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    None,
    Optional,
    Require,
}

const MODES: &[(&str, Mode)] = &[
    ("disabled", Mode::Disabled),
    ("permissive", Mode::Permissive),
    ("enforcing", Mode::Enforcing),
];
const NEEDS: &[(&str, Need)] =
    &[("none", Need::None), ("optional", Need::Optional), ("require", Need::Require)];

pub fn take(entries: &mut Entries) -> Result<Option<Tls>> {
    let mode = entries.take("tls.server.mode", |text| choose(text, MODES))?;
    let need = entries.take("tls.server.need.client.auth", |text| choose(text, NEEDS))?;
    let need = need.unwrap_or(Need::None);
    let (server, client) = (take_pair(entries, "server")?, take_pair(entries, "client")?);
    let client_authorities = entries.take("tls.server.trustCertPath", path)?;
    let node_authorities = entries.take("tls.client.trustCertPath", path)?;
    let node_name = entries.take("tls.client.serverName", |text| Ok(text.to_owned()))?;
    let versions = entries.take("tls.protocols", versions)?.unwrap_or_default();
    // The second is its name in Apache's broker.conf.
    let dials = entries.boolean("tls.enable")?.max(entries.boolean("useTLS")?);
    let checks_clients = entries.boolean("tls.server.authClient")?;
    let checks_servers = entries.boolean("tls.client.authServer")?;
    refuse_the_rest(entries)?;

    ensure!(
        checks_clients != Some(true) || need != Need::None,
        "tls.server.authClient=true checks nobody unless tls.server.need.client.auth is optional or require"
    );
    ensure!(
        need != Need::Require || mode != Some(Mode::Permissive),
        "tls.server.need.client.auth=require needs tls.server.mode=enforcing, or plain text would get round it"
    );
    let Some(server) = server.filter(|_| mode != Some(Mode::Disabled)) else {
        let askers = [
            ("tls.server.mode", mode.is_some_and(|mode| mode != Mode::Disabled)),
            ("tls.server.need.client.auth", need != Need::None),
            ("tls.enable or useTLS", dials == Some(true)),
        ];
        let Some((key, _)) = askers.into_iter().find(|&(_, asks)| asks) else { return Ok(None) };
        bail!(
            "{key} asks for TLS, which needs tls.server.certPath and tls.server.keyPath, \
             and a tls.server.mode other than disabled"
        );
    };
    if checks_servers == Some(false) || checks_clients == Some(false) && need != Need::None {
        tracing::warn!("certificates are always checked, whatever authClient and authServer say");
    }
    let authorities = || {
        client_authorities.clone().context(
            "tls.server.need.client.auth needs tls.server.trustCertPath, to check clients against",
        )
    };
    let client_auth = match need {
        Need::None => ClientAuth::None,
        Need::Optional => ClientAuth::Optional(authorities()?),
        Need::Require => ClientAuth::Required(authorities()?),
    };
    let is_required = mode == Some(Mode::Enforcing) || need == Need::Require;
    let settings = Settings {
        server,
        is_required,
        client_auth,
        versions,
        registers_with_tls: dials.unwrap_or(is_required),
        client,
        node_authorities: node_authorities.or(client_authorities),
        node_name,
    };
    Tls::load(settings).map(Some).context("cannot set up TLS")
}

fn take_pair(entries: &mut Entries, side: &str) -> Result<Option<KeyPair>> {
    // A key that is encrypted is refused when it is read, and one that is not needs no password.
    entries.take_secret(&format!("tls.{side}.keyPassword"))?;
    let certificate = entries.take(&format!("tls.{side}.certPath"), path)?;
    match (certificate, entries.take(&format!("tls.{side}.keyPath"), path)?) {
        (Some(certificate), Some(key)) => Ok(Some(KeyPair { certificate, key })),
        (None, None) => Ok(None),
        _ => bail!("set both tls.{side}.certPath and tls.{side}.keyPath, or neither"),
    }
}

fn versions(text: &str) -> Result<Versions, String> {
    let names = [("TLSv1.2", Versions::Only12), ("TLSv1.3", Versions::Only13)];
    let mut listed = text.split(',').map(|name| choose(name.trim(), &names));
    let first = listed.next().transpose()?.unwrap_or_default();
    listed.try_fold(first, |all, next| Ok(if all == next? { all } else { Versions::Both }))
}

/// To pass over one of these could leave a port more open than was meant.
fn refuse_the_rest(entries: &mut Entries) -> Result<()> {
    let mut refuse = |key, harmless, remedy: &str| entries.refuse_unless(key, harmless, remedy);
    refuse(
        "tls.test.mode.enable",
        "false",
        "no certificate is made up. Set tls.server.certPath instead",
    )?;
    refuse("tls.config.file", "", "no other file is read. Copy its keys into this one")?;
    refuse("tls.ciphers", "", "the ciphers are fixed: AES-GCM and ChaCha20, with forward secrecy")?;
    match entries.keys().find(|key| key.to_lowercase().starts_with("tls")) {
        Some(key) => bail!("{key} is not a TLS setting. Check its spelling and its capitals"),
        None => Ok(()),
    }
}
