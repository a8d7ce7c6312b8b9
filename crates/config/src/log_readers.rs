//! Who may read containers' logs on a built-in node.

use std::collections::BTreeMap;
use std::ffi::CString;

use nix::unistd::{Group, User, getgrouplist};
use raddle_core::{Acl, Identity};

use crate::{Reader, login_name};

/// The rules of Hadoop's NodeManager, which knows nothing of queues' admins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogReaders {
    acls_enabled: bool,
    admins: Acl,
    static_groups: BTreeMap<String, Vec<String>>,
    /// Whom a request without a name is from.
    pub anonymous: String,
}

impl LogReaders {
    pub(crate) fn read(reader: &mut Reader<'_>) -> Self {
        let mut admins = Acl::parse(reader.untrimmed("yarn.admin.acl").as_deref().unwrap_or("*"));
        admins.users.push(login_name());
        Self {
            acls_enabled: reader.bool("yarn.acl.enable", false),
            admins,
            static_groups: crate::rm::static_groups(reader),
            anonymous: reader.string("hadoop.http.staticuser.user").unwrap_or("dr.who".into()),
        }
    }

    /// Takes requests without a name to be from `user`.
    pub fn assuming(self, user: String) -> Self {
        Self { anonymous: user, ..self }
    }

    /// `viewers` is the application's view ACL. This may block on the name service.
    pub fn admit(&self, user: &str, owner: &str, viewers: &str) -> bool {
        if !self.acls_enabled || user == owner {
            return true;
        }
        let groups = self.static_groups.get(user).cloned().unwrap_or_else(|| os_groups(user));
        let who = Identity { user: user.into(), groups: groups.into() };
        self.admins.admits(&who) || Acl::parse(viewers).admits(&who)
    }
}

/// The primary group first; none for an unknown user. The name service may be slow.
pub fn os_groups(user: &str) -> Vec<String> {
    let look_up = || {
        let account = User::from_name(user).ok()??;
        let ids = getgrouplist(&CString::new(user).ok()?, account.gid).ok()?;
        Some(ids.into_iter().filter_map(|id| Some(Group::from_gid(id).ok()??.name)).collect())
    };
    look_up().unwrap_or_default()
}
