//! Who a caller is, and whether they are an admin. Names are claims: there is no Kerberos.

use std::net::IpAddr;

use raddle_config::RmSettings;
use raddle_types::text;
use raddle_types::{Acl, Identity};
use raddle_wire::{Call, Exception, RemoteError};
use tokio::sync::OnceCell;

use crate::system::directory::{self, groups_of};

pub const MAX_NAME: usize = 256;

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

/// The names that a connection or a web request claims.
pub struct Caller {
    /// Without groups.
    identity: Identity,
    /// Set once its proxy user has been found to be allowed.
    is_authorized: OnceCell<()>,
}

impl Caller {
    pub fn new(user: &str, proxy: Option<&str>) -> Result<Self, RemoteError> {
        let real_user = proxy.map(short_name).transpose()?.map(Into::into);
        let identity = Identity { real_user, ..Identity::named(short_name(user)?) };
        Ok(Self { identity, is_authorized: OnceCell::new() })
    }

    /// Checks its proxy user, if it has one. The result has no groups: `GroupRules` adds them.
    pub async fn identify(
        &self,
        settings: &RmSettings,
        peer: IpAddr,
    ) -> Result<&Identity, RemoteError> {
        if let Some(proxy) = &self.identity.real_user {
            // Boxed, since few calls get here and all would carry room for it.
            let authorize = || Box::pin(authorize_proxy(settings, proxy, &self.identity, peer));
            self.is_authorized.get_or_try_init(authorize).await?;
        }
        Ok(&self.identity)
    }
}

/// Like Hadoop, it notes a refusal in the daemon's log and not in the audit log.
async fn authorize_proxy(
    settings: &RmSettings,
    proxy: &str,
    who: &Identity,
    peer: IpAddr,
) -> Result<(), RemoteError> {
    let (user, keys) = (&who.user, format!("hadoop.proxyuser.{proxy}"));
    // Both refusals start with Hadoop's words, which tools match.
    let refusal = match settings.proxy_users.get(proxy) {
        Some(rule) if admits(settings, &rule.acl, who).await? => {
            if rule.admits_address(peer) || directory::is_one_of(peer, &rule.host_names).await? {
                return Ok(());
            }
            format!(
                "Unauthorized connection for super-user: {proxy} from IP {peer}; allow it with \
                 {keys}.hosts"
            )
        }
        _ => format!(
            "User: {proxy} is not allowed to impersonate {user}; allow it with {keys}.users or \
             .groups"
        ),
    };
    tracing::warn!("refused a caller at {peer}: {refusal}");
    Err(Exception::Authorization.with(refusal))
}

/// Looks groups up only if the names do not settle it.
pub async fn admits(settings: &RmSettings, acl: &Acl, who: &Identity) -> Result<bool, RemoteError> {
    if acl.admits(who) || !acl.depends_on_groups() {
        return Ok(acl.admits(who));
    }
    Ok(acl.admits(&Identity { groups: groups_of(settings, &who.user).await?, ..who.clone() }))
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

/// Logs that `who` is not an admin, and gives the refusal to send.
pub fn not_an_admin(who: &Identity, action: &str) -> RemoteError {
    let (user, action) = (&who.user, text::printable(text::head(action, 100)));
    tracing::warn!("{user} was refused {action}: not in yarn.admin.acl");
    Exception::Yarn
        .with(format!("only admins may call {action}, and {user} is not in yarn.admin.acl"))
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
