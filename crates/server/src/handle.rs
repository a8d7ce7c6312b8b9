//! The way in for what is not RPC.

use std::net::IpAddr;
use std::sync::Arc;

use raddle_config::RmSettings;
use raddle_core::{Access, App, Core, Detail, Identity, Refusal, RefusalKind};
use raddle_types::{AppId, Time};
use raddle_wire::{Exception, RemoteError};
use tokio::sync::watch;

use crate::access::Caller;
use crate::engine::Inbox;
use crate::failover::{FailoverStatus, Seat};
use crate::group_rules::Purpose;
use crate::snapshot::{AppRow, Apps, Clearance, NodeRow, Queues, Totals};
use crate::{Rm, api};

/// Follows the server from one term to the next.
#[derive(Clone)]
pub struct Handle {
    pub(crate) active: watch::Receiver<Option<Arc<Rm>>>,
    pub(crate) seat: Option<Arc<Seat>>,
}

impl Handle {
    pub fn is_active(&self) -> bool {
        self.active().is_some()
    }

    /// `None` while this ResourceManager is a standby.
    pub fn active(&self) -> Option<Active> {
        self.active.borrow().clone().filter(|rm| rm.lease.holds()).map(Active)
    }

    /// `None` unless high availability is on.
    pub fn failover(&self) -> Option<FailoverStatus> {
        self.seat.as_ref()?.status()
    }
}

/// Why a call through an [`Active`] came to nothing.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Denial {
    pub kind: DenialKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DenialKind {
    Missing,
    Forbidden,
    /// A proxy user may not act for that user, or not from there.
    Impersonation,
    Invalid,
    /// Worth trying again, here or at another ResourceManager.
    Unavailable,
}

impl DenialKind {
    pub fn because(self, message: impl Into<String>) -> Denial {
        Denial { kind: self, message: message.into() }
    }
}

impl From<RemoteError> for Denial {
    fn from(error: RemoteError) -> Self {
        let kinds = [
            (Exception::ApplicationNotFound, DenialKind::Missing),
            (Exception::AccessControl, DenialKind::Forbidden),
            (Exception::Authorization, DenialKind::Impersonation),
            (Exception::Retriable, DenialKind::Unavailable),
        ];
        let kind = kinds.into_iter().find(|&(class, _)| error.is(class));
        kind.map_or(DenialKind::Invalid, |(_, kind)| kind).because(error.message)
    }
}

impl From<Refusal> for Denial {
    fn from(Refusal { kind, message }: Refusal) -> Self {
        use RefusalKind::{UnknownApp, UnknownAttempt, UnknownContainer};
        match kind {
            UnknownApp | UnknownAttempt | UnknownContainer => DenialKind::Missing.because(message),
            _ => DenialKind::Invalid.because(message),
        }
    }
}

/// Like [`Core::app_for`], but tells an unknown application from a forbidden one.
pub fn app_for<'a>(
    core: &'a Core,
    who: &Identity,
    access: Access,
    id: AppId,
) -> Result<&'a App, Denial> {
    core.app(id)?;
    core.app_for(who, access, id).map_err(|refusal| DenialKind::Forbidden.because(refusal.message))
}

/// The ResourceManager during one term. Once that is over, every call is `Unavailable`.
#[derive(Clone)]
pub struct Active(pub(crate) Arc<Rm>);

impl Active {
    pub fn now(&self) -> Time {
        self.0.engine.clock.now()
    }

    /// When this term began.
    pub fn started(&self) -> Time {
        Time(self.0.keys.rm_identifier())
    }

    /// As they were at the start. Queues and ACLs may have been refreshed since.
    pub fn settings(&self) -> &RmSettings {
        &self.0.settings
    }

    /// The calls of nodes, AMs and clients that wait for the core.
    pub fn waiting_calls(&self) -> [usize; 3] {
        self.0.engine.waiting()
    }

    pub fn store_is_failing(&self) -> bool {
        self.0.engine.store_is_failing()
    }

    /// Checks a claimed name, and that it may act for `do_as`. The result has no groups.
    pub async fn identify(
        &self,
        user: &str,
        do_as: Option<&str>,
        peer: IpAddr,
    ) -> Result<Identity, Denial> {
        let caller = Caller::new(do_as.unwrap_or(user), do_as.and(Some(user)))?;
        let identity = caller.identify(&self.0.settings, peer).await?;
        // Hadoop's `RMWebAppUtil` drops the proxy user here, so `~name` in an ACL admits no one.
        Ok(Identity::named(&identity.user))
    }

    /// Adds the groups that viewing applications depends on, and finds what may be viewed.
    pub async fn viewer(&self, who: &Identity) -> Result<(Identity, Clearance), Denial> {
        let identity = self.0.with_groups(who, Purpose::UseApps).await?;
        Ok((identity.clone(), self.0.clearance(identity).await?))
    }

    /// Returns once the core has taken a turn. Unlike [`Self::read`], it does not wait for the store.
    pub async fn ping(&self) -> Result<(), Denial> {
        Ok(self.0.engine.run(Inbox::Clients, |_, _| ()).await?)
    }

    /// Runs on the core's task, where everyone waits for it, so it must be brief.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Core, Time) -> T + Send + 'static,
    ) -> Result<T, Denial> {
        Ok(self.0.engine.ask(Inbox::Clients, |core, now| read(core, now)).await?)
    }

    /// For sorting, rendering and the like, which must not hold up the tasks that serve calls.
    pub async fn offload<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        self.0.offload(work).await
    }

    pub async fn apps(&self) -> Result<Arc<Apps>, Denial> {
        Ok(self.0.apps().await?)
    }

    /// Those in the cluster, and those that left it lately. [`api::current`] leaves out those that were replaced.
    pub async fn nodes(&self) -> Result<Arc<Vec<NodeRow>>, Denial> {
        Ok(self.0.nodes().await?)
    }

    pub async fn queues(&self) -> Result<Arc<Queues>, Denial> {
        Ok(self.0.queues().await?)
    }

    pub async fn totals(&self) -> Result<Totals, Denial> {
        let (nodes, queues) = tokio::try_join!(self.nodes(), self.queues())?;
        Ok(self.offload(move || Totals::of(&nodes, &queues)).await)
    }

    /// In full detail. Ask the viewer's [`Clearance`] before showing it.
    pub async fn app(&self, id: AppId) -> Result<AppRow, Denial> {
        self.read(move |core, now| Ok(core.app_row(core.app(id)?, Detail::Full, now))).await?
    }

    pub async fn why_app(&self, id: AppId, viewer: &Identity) -> Result<api::Application, Denial> {
        let viewer = viewer.clone();
        self.read(move |core, now| {
            app_for(core, &viewer, Access::View, id)?;
            Ok(api::application(core, id, &viewer, now)?)
        })
        .await?
    }

    pub async fn why_host(&self, name: &str, viewer: &Identity) -> Result<api::Host, Denial> {
        let (name, viewer) = (name.to_owned(), viewer.clone());
        let host = self.read(move |core, now| api::host(core, &name, &viewer, now)).await?;
        host.map_err(|refusal| DenialKind::Missing.because(refusal.message))
    }
}
