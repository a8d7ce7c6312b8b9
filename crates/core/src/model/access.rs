//! Who may do what.

use raddle_types::{Access, Identity, QueueKey};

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
