//! `kerolox user`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use kerolox_wire::body::{Acl, Policy, PolicyEntry, UserInfo};
use serde::Serialize;

use super::connection::read_text;
use super::exit::Stop;
use super::plain_acl;
use super::site::{Of, Site, spread};

#[derive(Subcommand)]
pub enum Command {
    /// List users and their rights
    List,
    /// Create a user, who may do nothing until granted something
    Create {
        #[command(flatten)]
        login: Login,
        /// May do everything
        #[arg(long = "super")]
        is_super: bool,
    },
    /// Change a user's password
    Password(Login),
    /// Refuse a user's requests, and keep their rights
    Disable { name: String },
    /// Undo disable
    Enable { name: String },
    /// Delete a user with their rights
    Delete { name: String },
    /// Set what a user may do with a resource, in place of what they could
    Grant(Grant),
    /// Remove a user's rule for a resource
    Revoke { name: String, resource: String },
    /// Create the users of a RocketMQ 4 plain_acl.yml
    Import { file: PathBuf },
}

#[derive(Args)]
pub struct Login {
    name: String,
    /// A file that has only the password, or /dev/stdin. Without it, one is made up and printed
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
}

#[derive(Args)]
pub struct Grant {
    name: String,
    /// Such as Topic:orders, Group:billing-* or Cluster:*
    resource: String,
    /// Pub, Sub, Create, Update, Delete, Get, List or All
    #[arg(required = true, value_delimiter = ',')]
    actions: Vec<String>,
    /// Only from these addresses or networks
    #[arg(long, value_delimiter = ',', value_name = "NETWORK")]
    from: Vec<String>,
    /// Forbid it instead
    #[arg(long)]
    deny: bool,
}

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    user: UserInfo,
    policies: Vec<Policy>,
}

pub async fn run(command: Command, site: &Site) -> Result<()> {
    let set_status = async |username: String, status: &str| {
        let user = UserInfo { username, user_status: Some(status.into()), ..UserInfo::default() };

        site.change(async |admin| admin.put_user(&user, false).await).await?;
        site.screen.say(&format!("{status}d the user {}", user.username))
    };
    match command {
        Command::List => {
            let cells = |Listed { user, policies }: &Listed| {
                let [kind, status] =
                    [&user.user_type, &user.user_status].map(|it| it.clone().unwrap_or_default());
                [user.username.clone(), kind.to_lowercase(), status + "d", describe(policies)]
            };
            site.table(&list(site).await?, ["USER", "TYPE", "STATUS", "RIGHTS"], cells)
        }
        Command::Create { login, is_super } => {
            let kind = if is_super { UserInfo::SUPER } else { UserInfo::NORMAL };
            set_password(site, login, Some(kind)).await
        }
        Command::Password(login) => {
            find(site, &login.name).await?;
            site.screen.confirm(&format!(
                "Change the password of {}? Clients with the old one are refused at once.",
                login.name
            ))?;
            set_password(site, login, None).await
        }
        Command::Disable { name } => set_status(name, UserInfo::DISABLED).await,
        Command::Enable { name } => set_status(name, UserInfo::ENABLED).await,
        Command::Delete { name } => {
            find(site, &name).await?;
            site.screen
                .confirm(&format!("Delete the user {name}? Their clients are refused at once."))?;
            site.change(async |admin| admin.delete_user(&name).await).await?;
            site.screen.say(&format!("deleted the user {name}"))
        }
        Command::Grant(Grant { name, resource, actions, from, deny }) => {
            let decision = if deny { PolicyEntry::DENY } else { PolicyEntry::ALLOW }.into();
            let entries = vec![PolicyEntry { resource, actions, source_ips: from, decision }];
            let acl = Acl {
                subject: Acl::subject_of(&name),
                policies: vec![Policy { policy_type: None, entries }],
            };
            site.change(async |admin| admin.put_rules(&acl).await).await?;
            site.screen.say(&format!("{name}: {}", describe(&acl.policies)))
        }
        Command::Revoke { name, resource } => {
            let resource = resource
                .parse::<kerolox_broker::Pattern>()
                .map_err(anyhow::Error::msg)?
                .to_string();
            let user = find(site, &name).await?;
            let has_rule = user
                .iter()
                .flat_map(|it| &it.policies)
                .flat_map(|it| &it.entries)
                .any(|it| it.resource == resource);
            ensure!(has_rule, Stop::NotFound(format!("{name} has no rule for {resource}")));
            site.screen.confirm(&format!("Remove the rule of {name} for {resource}?"))?;
            site.change(async |admin| admin.delete_rules(&name, Some(&resource)).await).await?;
            site.screen.say(&format!("removed the rule of {name} for {resource}"))
        }
        Command::Import { file } => {
            let accounts = plain_acl::parse(&read_text(&file)?, &site.brokers[0].cluster)
                .with_context(|| file.display().to_string())?;
            import(site, &accounts).await
        }
    }
}

/// With a `kind`, the user is new.
async fn set_password(
    site: &Site,
    Login { name, password_file }: Login,
    kind: Option<&str>,
) -> Result<()> {
    let holders = list(site).await?.iter().filter(|row| row.it.user.username == name).count();
    if kind.is_some() {
        ensure!(holders < site.brokers.len(), "the user {name} already exists");
        ensure!(
            holders == 0 || password_file.is_some(),
            "some brokers have {name}. To add the user to the rest, give the same password with --password-file"
        );
    }
    let password = match &password_file {
        Some(path) => read_text(path)?.trim_end_matches(['\r', '\n']).to_owned(),
        None => {
            let mut bytes = [0; 16];
            getrandom::fill(&mut bytes).map(|()| const_hex::encode(bytes))?
        }
    };
    ensure!(
        !password.is_empty() && !password.contains('\u{fffd}'),
        "the password file must have a password, in UTF-8"
    );
    let made_up = password_file.is_none().then(|| password.clone());
    let user = UserInfo {
        username: name.clone(),
        password: Some(password),
        user_type: kind.map(Into::into),
        user_status: None,
    };
    let is_taken = std::cell::Cell::new(false);
    let changed = site.change(async |admin| {
        if kind.is_none() || admin.users().await?.iter().all(|it| it.username != name) {
            admin.put_user(&user, kind.is_some()).await?;
            is_taken.set(true);
        }
        Ok(())
    });
    if let Err(error) = changed.await {
        made_up
            .iter()
            .filter(|_| is_taken.get())
            .for_each(|it| eprintln!("on the brokers before this one, the password is now {it}"));
        return Err(error);
    }
    site.screen.show(&serde_json::json!({ "username": name, "password": made_up }), |sheet| {
        match &made_up {
            Some(password) => sheet.line(&format!("the password of {name} is {password}")),
            None => sheet.line(&format!("the password of {name} has been set")),
        }
    })
}

async fn import(site: &Site, accounts: &[(UserInfo, Acl)]) -> Result<()> {
    let known = list(site).await?;
    let names = accounts.iter().map(|(user, _)| &*user.username);
    let replaced =
        Vec::from_iter(names.filter(|name| known.iter().any(|row| row.it.user.username == *name)));
    if !replaced.is_empty() {
        site.screen
            .confirm(&format!("Replace the passwords and rights of {}?", replaced.join(", ")))?;
    }
    site.change(async |admin| {
        let known = admin.users().await?;
        for (user, acl) in accounts {
            admin.put_user(user, known.iter().all(|it| it.username != user.username)).await?;
            admin.delete_rules(&user.username, None).await?;
            admin.put_rules(acl).await?;
        }
        Ok(())
    })
    .await?;
    site.screen.say(&format!("imported {} users", accounts.len()))
}

async fn list(site: &Site) -> Result<Vec<Of<Listed>>> {
    let users = site.each(async |admin| {
        let mut rules = std::collections::HashMap::<_, _>::from_iter(
            admin.rules().await?.into_iter().map(|it| (it.subject, it.policies)),
        );
        let listed = |user: UserInfo| Listed {
            policies: rules.remove(&Acl::subject_of(&user.username)).unwrap_or_default(),
            user,
        };
        Ok(admin.users().await?.into_iter().map(listed).collect())
    });
    Ok(spread(users.await?))
}

/// As each broker has them.
async fn find(site: &Site, name: &str) -> Result<Vec<Listed>> {
    let found = Vec::from_iter(
        list(site).await?.into_iter().map(|row| row.it).filter(|it| it.user.username == name),
    );
    ensure!(!found.is_empty(), Stop::NotFound(format!("the user {name} does not exist")));
    Ok(found)
}

fn describe(policies: &[Policy]) -> String {
    let mut rules = Vec::new();
    for Policy { policy_type, entries } in policies {
        let otherwise =
            if policy_type.as_deref() == Some(Policy::DEFAULT) { "otherwise " } else { "" };
        rules.extend(entries.iter().map(
            |PolicyEntry { resource, actions, source_ips, decision }| {
                let not = if decision == PolicyEntry::DENY { "not " } else { "" };
                let from = if source_ips.is_empty() {
                    String::new()
                } else {
                    format!(" from {}", source_ips.join(","))
                };
                format!("{otherwise}{not}{} on {resource}{from}", actions.join(","))
            },
        ));
    }
    rules.join("; ")
}
