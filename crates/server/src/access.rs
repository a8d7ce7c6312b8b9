//! Who a caller is, and whether they are an admin. Names are claims: there is no Kerberos.

use std::ffi::CString;

use nix::unistd::{Group, User, getgrouplist};
use raddle_config::{Acl, login_name};
use raddle_types::text;
use raddle_wire::{Exception, RemoteError};
use tokio::sync::OnceCell;

use crate::Rm;

const MAX_NAME: usize = 256;

pub struct Caller {
    pub user: String,
    /// Whoever is acting for `user`, until that has been allowed.
    proxy: Option<String>,
    proxy_allowed: OnceCell<bool>,
}

impl Caller {
    pub fn new(user: &str, proxy: Option<&str>) -> Result<Self, RemoteError> {
        let short = |name| short_name(name).map(str::to_owned);
        Ok(Self {
            user: short(user)?,
            proxy: proxy.map(short).transpose()?,
            proxy_allowed: OnceCell::new(),
        })
    }

    pub async fn check_proxy(&self, rm: &Rm) -> Result<(), RemoteError> {
        let Some(proxy) = &self.proxy else { return Ok(()) };
        let allowed =
            self.proxy_allowed.get_or_init(async || match rm.settings.proxy_users.get(proxy) {
                Some(acl) => admits(acl, &self.user).await,
                None => false,
            });
        allowed.await.then_some(()).ok_or_else(|| {
            Exception::Authorization.with(format!(
                "User: {proxy} is not allowed to impersonate {}; allow it with \
                 hadoop.proxyuser.{proxy}.users or .groups",
                self.user
            ))
        })
    }

    /// As in Hadoop, the user that the ResourceManager runs as is always an admin.
    pub async fn check_admin(&self, rm: &Rm, action: &str) -> Result<(), RemoteError> {
        if admits(&rm.settings.admins, &self.user).await || self.user == login_name() {
            return Ok(());
        }
        let user = &self.user;
        tracing::warn!("{user} was refused {action}: not in yarn.admin.acl");
        Err(Exception::Yarn
            .with(format!("only admins may call {action}, and {user} is not in yarn.admin.acl")))
    }
}

/// Nodes put the name in paths, so it must be a plain one. `a/host@REALM` is `a`, as in Hadoop.
fn short_name(name: &str) -> Result<&str, RemoteError> {
    let short = name.split(['/', '@']).next().unwrap_or_default();
    let is_plain = (1..=MAX_NAME).contains(&short.len())
        && !short.chars().all(|c| c == '.')
        && !short.chars().any(char::is_control);
    is_plain.then_some(short).ok_or_else(|| {
        Exception::AccessControl
            .with(format!("{:?} is not a usable user name", text::head(name, MAX_NAME)))
    })
}

async fn admits(acl: &Acl, user: &str) -> bool {
    acl.names(user)
        || (!acl.groups.is_empty()
            && groups_of(user).await.iter().any(|group| acl.groups.contains(group)))
}

/// The operating system's groups for a user; none for a user that it does not know.
pub async fn groups_of(user: &str) -> Vec<String> {
    let user = user.to_owned();
    let look_up = move || {
        let account = User::from_name(&user).ok()??;
        let ids = getgrouplist(&CString::new(user).ok()?, account.gid).ok()?;
        Some(ids.into_iter().filter_map(|id| Some(Group::from_gid(id).ok()??.name)).collect())
    };
    // The name service may be a directory server.
    tokio::task::spawn_blocking(look_up).await.ok().flatten().unwrap_or_default()
}
