//! Who may read containers' logs on a built-in node.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::io;

use nix::errno::Errno;
use nix::unistd::{Group, User, getgrouplist};
use raddle_types::{Acl, Identity};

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
        let groups = self.static_groups.get(user).cloned().or_else(|| os_groups(user).ok());
        let who = Identity { groups: groups.unwrap_or_default().into(), ..Identity::named(user) };
        self.admins.admits(&who) || Acl::parse(viewers).admits(&who)
    }
}

/// The primary group first; none for an unknown user. The name service may be slow.
pub fn os_groups(user: &str) -> io::Result<Vec<String>> {
    let Some(account) = found(User::from_name(user))? else { return Ok(Vec::new()) };
    let mut names = Vec::new();
    for id in getgrouplist(&CString::new(user)?, account.gid)? {
        names.extend(found(Group::from_gid(id))?.map(|group| group.name));
    }
    Ok(names)
}

/// Some name services report a name that they do not know as an error.
fn found<T>(outcome: nix::Result<Option<T>>) -> nix::Result<Option<T>> {
    match outcome {
        Err(Errno::ENOENT | Errno::ESRCH) => Ok(None),
        outcome => outcome,
    }
}
