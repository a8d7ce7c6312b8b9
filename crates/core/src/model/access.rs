//! Who may do what.

use raddle_types::{Access, Identity, PriorityAcl, QueueKey};

use super::apps::App;
use super::queues::Queues;
use crate::api::{Refusal, RefusalKind, Settings};

#[derive(Clone, Copy)]
pub struct AccessRules<'a> {
    settings: &'a Settings,
    queues: &'a Queues,
}

impl<'a> AccessRules<'a> {
    pub(super) fn new(settings: &'a Settings, queues: &'a Queues) -> Self {
        Self { settings, queues }
    }

    /// Unlike the other lists, this one holds even when ACLs are off.
    pub fn is_admin(self, who: &Identity) -> bool {
        self.settings.admins.admits(who)
    }

    pub fn may_administer(self, who: &Identity, queue: QueueKey) -> bool {
        !self.settings.acls_enabled
            || self.queues.lineage(queue).any(|queue| queue.settings.admins.admits(who))
    }

    pub fn may_submit(self, who: &Identity, queue: QueueKey) -> bool {
        self.may_administer(who, queue)
            || self.queues.lineage(queue).any(|queue| queue.settings.submitters.admits(who))
    }

    /// The entries of a leaf's `acl_application_max_priority` that admit someone, from the lowest
    /// priority up. `None` if it restricts nobody.
    pub fn priorities_of(self, who: &Identity, leaf: QueueKey) -> Option<Vec<&'a PriorityAcl>> {
        let entries = &self.queues[leaf].settings.priority_acls;
        (self.settings.acls_enabled && !entries.is_empty())
            .then(|| entries.iter().filter(|entry| entry.acl.admits(who)).collect())
    }

    pub fn require_priority(
        self,
        who: &Identity,
        leaf: QueueKey,
        priority: i32,
    ) -> Result<(), Refusal> {
        let Some(entries) = self.priorities_of(who, leaf) else { return Ok(()) };
        let allowed = match entries.last() {
            Some(entry) if priority <= entry.most => return Ok(()),
            Some(entry) => format!("at most {}", entry.most),
            None => "none".into(),
        };
        let (user, queue) = (&who.user, &self.queues[leaf].settings);
        Err(RefusalKind::Forbidden.because(format!(
            "User {user} does not have permission to use priority {priority} in queue {}; {} allows \
             that user {allowed}",
            queue.path,
            queue.name_of("acl_application_max_priority"),
        )))
    }

    pub fn may(self, who: &Identity, access: Access, app: &App) -> bool {
        let acl = match access {
            Access::View => &app.submission.viewers,
            Access::Modify => &app.submission.modifiers,
        };
        who.user == app.submission.owner.user
            || self.may_administer(who, app.queue)
            || self.is_admin(who)
            || acl.admits(who)
    }

    pub fn require(self, who: &Identity, access: Access, app: &App) -> Result<(), Refusal> {
        if self.may(who, access, app) {
            return Ok(());
        }
        let action = if access == Access::View { "view" } else { "change" };
        Err(RefusalKind::Forbidden.because(format!(
            "{} may not {action} {}: that takes its owner, an admin of its queue or of the \
             cluster, or a place in its {action} ACL",
            who.user,
            app.id(),
        )))
    }
}
