//! Who may do what. A front end proves who is asking, and a [`Caller`] then says what they may do.

mod guesses;
mod rules;
mod users;

use std::net::IpAddr;
use std::sync::Arc;

use kerolox_runtime::Now;
use parking_lot::Mutex;

use guesses::Guesses;
pub use rules::{Actions, Kind, Pattern, Rule};
pub use users::{User, Users};

/// What the configuration says. Its clones share one count of wrong passwords.
#[derive(Clone, Default)]
pub struct Access {
    /// The super users that it names. With none, nobody is asked who they are.
    pub founders: Vec<Arc<User>>,
    /// Otherwise any user may do anything but manage users.
    pub checks_rules: bool,
    guesses: Arc<Mutex<Guesses>>,
}

/// Why a login is refused. Neither says whether the user exists, so that names cannot be guessed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rebuff {
    Wrong,
    TooManyGuesses,
}

impl Rebuff {
    /// `proof` is what the client has given, such as a password.
    #[cold]
    pub fn denied(self, proof: &str) -> Denied {
        Denied(match self {
            Self::Wrong => format!("the user is unknown or disabled, or the {proof} is wrong"),
            Self::TooManyGuesses => {
                format!(
                    "too many wrong {proof}s have come for this user from this address; try again in a moment"
                )
            }
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Denied(pub String);

impl Access {
    pub fn new(founders: Vec<Arc<User>>, checks_rules: bool) -> Self {
        Self { founders, checks_rules, guesses: Arc::default() }
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.founders.is_empty()
    }

    pub fn founder(&self, name: &str) -> Option<&Arc<User>> {
        self.founders.iter().find(|user| *user.name == *name)
    }

    /// One that may log in.
    #[inline]
    pub fn user<'a>(&'a self, stored: &'a Users, name: &str) -> Option<&'a Arc<User>> {
        self.founder(name).or_else(|| stored.get(name)).filter(|user| user.is_enabled)
    }

    /// Every port's logins end here. `proven` is the user of that name, if whoever is asking has shown that they know
    /// the secret.
    pub fn log_in(
        &self,
        (name, address): (&str, IpAddr),
        proven: Option<Arc<User>>,
        now: Now,
    ) -> Result<Caller, Rebuff> {
        if !self.guesses.lock().admit((name, address), proven.is_some(), now.steady_ms) {
            return Err(Rebuff::TooManyGuesses);
        }
        proven.map(|user| self.caller(user, address)).ok_or(Rebuff::Wrong)
    }

    fn caller(&self, user: Arc<User>, address: IpAddr) -> Caller {
        Caller(Some(Login {
            is_founder: self.founder(&user.name).is_some(),
            user,
            address: address.to_canonical(),
            checks_rules: self.checks_rules,
        }))
    }
}

#[derive(Clone)]
pub struct Caller(Option<Login>);

#[derive(Clone)]
struct Login {
    user: Arc<User>,
    is_founder: bool,
    address: IpAddr,
    checks_rules: bool,
}

impl Caller {
    /// Where access is open.
    pub const ANYONE: Self = Self(None);

    pub fn user(&self) -> Option<&Arc<User>> {
        self.0.as_ref().map(|login| &login.user)
    }

    /// With the rights that the user has now, unless they could no longer log in.
    pub fn renewed(&self, stored: &Users) -> Option<Self> {
        let Some(login) = self.0.as_ref().filter(|login| !login.is_founder) else {
            return Some(self.clone());
        };
        let user = stored
            .get(&login.user.name)
            .filter(|it| it.is_enabled && it.secret == login.user.secret)?;
        Some(Self(Some(Login { user: user.clone(), ..*login })))
    }

    /// Any one of the actions will do.
    #[inline]
    pub fn may(&self, actions: Actions, kind: Kind, name: &str) -> bool {
        self.0.as_ref().is_none_or(|Login { user, address, checks_rules, .. }| {
            user.is_super || !checks_rules || user.is_granted(actions, kind, name, *address)
        })
    }

    #[inline]
    pub fn check(&self, actions: Actions, kind: Kind, name: &str) -> Result<(), Denied> {
        if self.may(actions, kind, name) {
            return Ok(());
        }
        Err(self.denied(format_args!("needs the right to {actions} on {kind:?}:{name}")))
    }

    pub fn check_super(&self) -> Result<(), Denied> {
        let is_super = self.user().is_none_or(|user| user.is_super);
        is_super.then_some(()).ok_or_else(|| self.denied(format_args!("is not a super user")))
    }

    #[cold]
    fn denied(&self, reason: std::fmt::Arguments) -> Denied {
        Denied(format!("the user {} {reason}", self.user().map_or("", |user| &user.name)))
    }
}
