//! Access control or TLS, which both brokers get with the same settings.

use anyhow::Result;
use kerolox_harness::{Authority, Identity, RawClient};
use kerolox_loadgen::Target;
use kerolox_wire::code::request;
use kerolox_wire::signature::Credentials;
use serde_json::json;

use super::Shape;

const OPERATOR: &str = "operator";
const SECRET: &str = "known only to the benchmark";

pub enum Guard {
    None,
    Acl,
    Tls(Box<Authority>, Identity),
}

impl Guard {
    pub fn of(shape: Shape) -> Result<Self> {
        Ok(match shape {
            Shape::WithAcl => Self::Acl,
            Shape::WithTls => {
                let authority = Authority::new()?;
                let identity = authority.issue("broker", &["127.0.0.1"])?;
                Self::Tls(authority.into(), identity)
            }
            _ => Self::None,
        })
    }

    /// For either broker's configuration file.
    pub fn settings(&self) -> Vec<String> {
        let Self::Acl = self else { return Vec::new() };
        let package = "org.apache.rocketmq.auth";
        vec![
            "authenticationEnabled=true".to_owned(),
            "authorizationEnabled=true".to_owned(),
            format!(
                "initAuthenticationUser={}",
                json!({ "username": OPERATOR, "password": SECRET })
            ),
            format!(
                "authenticationMetadataProvider={package}.authentication.provider.LocalAuthenticationMetadataProvider"
            ),
            format!(
                "authorizationMetadataProvider={package}.authorization.provider.LocalAuthorizationMetadataProvider"
            ),
        ]
    }

    /// Apache takes these as system properties, and Kerolox as settings.
    pub fn properties(&self) -> Vec<String> {
        let Self::Tls(_, identity) = self else { return Vec::new() };
        let modes = ["tls.server.mode=enforcing", "tls.test.mode.enable=false"];
        identity.server_settings().into_iter().chain(modes.map(str::to_owned)).collect()
    }

    /// Creates the target's topic, and returns a target that may send to it.
    pub fn admit(&self, mut target: Target) -> Result<Target> {
        match self {
            Self::None => {}
            Self::Acl => target.credentials = Some(Credentials::new(OPERATOR, SECRET)),
            Self::Tls(authority, _) => {
                target.tls = Some(kerolox_client::Tls::trusting(&authority.own.certificate)?);
            }
        }
        target.create_topic()?;
        if let Some(operator) = &target.credentials {
            target.credentials = Some(add_sender(&target, operator)?);
        }
        Ok(target)
    }
}

/// A normal user with one grant. A super user would skip the check of rights.
fn add_sender(target: &Target, operator: &Credentials) -> Result<Credentials> {
    let (name, resource) = (&target.topic, format!("Topic:{}", target.topic));
    let subject = format!("User:{name}");
    let user = json!({ "username": name, "password": SECRET, "userType": "Normal" });
    let entry = json!({ "resource": resource, "actions": ["Pub"], "decision": "Allow" });
    let acl = json!({ "subject": subject, "policies": [{ "entries": [entry] }] });
    let mut client = RawClient::connect(&target.address.to_string())?;
    for (code, key, value, body) in [
        (request::AUTH_CREATE_USER, "username", name, user),
        (request::AUTH_CREATE_ACL, "subject", &subject, acl),
    ] {
        client.request(code).text(key, value).finish(body.to_string().as_bytes());
        operator.sign(&mut client.output, 0);
        client.reply()?.success()?;
    }
    Ok(Credentials::new(name, SECRET))
}
