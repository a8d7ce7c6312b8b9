//! Who a caller is, and whether they are an admin. Names are claims: there is no Kerberos.

use raddle_config::RmSettings;
use raddle_core::Identity;
use raddle_types::text;
use raddle_wire::{Call, Exception, RemoteError};
use tokio::sync::OnceCell;

use crate::Rm;
use crate::engine::Inbox;

const MAX_NAME: usize = 256;

/// All that a local cluster answers to another OS user. A new call is refused until it is listed.
const READS: [&str; 22] = [
    "explain",
    "getApplicationAttemptReport",
    "getApplicationAttempts",
    "getApplicationReport",
    "getApplications",
    "getAttributesToNodes",
    "getClusterMetrics",
    "getClusterNodeAttributes",
    "getClusterNodeLabels",
    "getClusterNodes",
    "getContainerReport",
    "getContainers",
    "getLabelsToNodes",
    "getNodeToLabels",
    "getNodesToAttributes",
    "getQueueInfo",
    "getQueueUserAcls",
    "getResourceProfile",
    "getResourceProfiles",
    "getResourceTypeInfo",
    "listNodes",
    "listQueues",
];

/// The names that a connection claims.
pub struct Caller {
    user: String,
    /// Whoever is acting for `user`.
    proxy: Option<String>,
    identity: OnceCell<Identity>,
}

impl Caller {
    pub fn new(user: &str, proxy: Option<&str>) -> Result<Self, RemoteError> {
        let short = |name| short_name(name).map(str::to_owned);
        Ok(Self {
            user: short(user)?,
            proxy: proxy.map(short).transpose()?,
            identity: OnceCell::new(),
        })
    }

    /// Groups are looked up once per connection.
    pub async fn identify(&self, settings: &RmSettings) -> Result<&Identity, RemoteError> {
        let look_up = async || Identity {
            user: self.user[..].into(),
            groups: groups_of(settings, &self.user).await.into(),
        };
        let identity = self.identity.get_or_init(look_up).await;
        match &self.proxy {
            Some(proxy)
                if !settings.proxy_users.get(proxy).is_some_and(|acl| acl.admits(identity)) =>
            {
                Err(Exception::Authorization.with(format!(
                    "User: {proxy} is not allowed to impersonate {}; allow it with \
                     hadoop.proxyuser.{proxy}.users or .groups",
                    self.user
                )))
            }
            _ => Ok(identity),
        }
    }
}

/// A local cluster runs commands as its owner, so only its owner and root may do more than read.
pub fn check_owner(call: &Call) -> Result<(), RemoteError> {
    if !call.is_strangers() || READS.contains(&call.method()) {
        return Ok(());
    }
    let action = text::printable(text::head(call.method(), 100));
    Err(Exception::AccessControl.with(format!(
        "this cluster runs commands as the OS user who started it, so it takes {action} only from \
         that user or root, on its own machine; start a cluster of your own with `raddle up`"
    )))
}

pub async fn require_admin(rm: &Rm, who: &Identity, action: &str) -> Result<(), RemoteError> {
    let asking = who.clone();
    if rm.engine.ask(Inbox::Clients, move |core, _| core.is_admin(&asking)).await? {
        return Ok(());
    }
    let (user, action) = (&who.user, text::printable(text::head(action, 100)));
    tracing::warn!("{user} was refused {action}: not in yarn.admin.acl");
    Err(Exception::Yarn
        .with(format!("only admins may call {action}, and {user} is not in yarn.admin.acl")))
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

/// The primary group first; none for a user that the operating system does not know.
pub async fn groups_of(settings: &RmSettings, user: &str) -> Vec<String> {
    if let Some(groups) = settings.static_groups.get(user) {
        return groups.clone();
    }
    if user.len() > MAX_NAME {
        return Vec::new();
    }
    let user = user.to_owned();
    // The name service may be a directory server.
    tokio::task::spawn_blocking(move || raddle_config::os_groups(&user)).await.unwrap_or_default()
}
