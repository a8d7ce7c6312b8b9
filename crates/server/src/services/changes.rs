//! The one path that clients' changes take, over RPC or REST, and which writes the audit log.

use std::net::IpAddr;

use futures_util::future::BoxFuture;
use raddle_core::{RefusalKind, View};
use raddle_types::{Access, AppId, AttemptId, ContainerId, Identity, text};
use raddle_wire::proto::operator::*;
use raddle_wire::proto::*;
use raddle_wire::{RemoteError, Request, required};

use super::operators::LONGEST_REASON;
use super::{Answer, Clients};
use crate::reports::audit::{Event, UNAUTHORIZED};
use crate::rm::Rm;
use crate::rm::group_rules::Purpose;
use crate::services::active::Active;
use crate::services::active::Denial;
use crate::services::active::DenialKind;

/// Who makes a change, and from where.
#[derive(Clone, Copy)]
pub struct Actor<'a> {
    pub who: &'a Identity,
    pub peer: IpAddr,
}

/// What a change is about.
#[derive(Clone, Default)]
pub struct Subject {
    app: Option<AppId>,
    attempt: Option<AttemptId>,
    container: Option<ContainerId>,
    queue: Option<String>,
    label: Option<String>,
    host: Option<String>,
    reason: Option<String>,
}

impl Subject {
    fn app(id: Option<ApplicationId>) -> Self {
        Self { app: required(id).ok(), ..Self::default() }
    }

    /// The right that `who` lacks, in Hadoop's words.
    fn lacking(&self, view: View<'_>, who: &Identity) -> Option<&'static str> {
        let queue = self.queue.as_deref().and_then(|name| view.queue_named(name));
        if self.host.is_some() && !view.is_admin(who) {
            return Some("Not an admin");
        }
        match view.require(who, Access::Modify, self.app?).map_err(|refusal| refusal.kind) {
            Err(RefusalKind::Forbidden) => Some("User doesn't have permissions to MODIFY_APP"),
            Err(_) => None,
            Ok(()) => (!view.may_submit(who, queue?))
                .then_some("User doesn't have permissions to SUBMIT_APP"),
        }
    }
}

/// A request that changes something.
pub trait Change: Request<Response: Send> + Send {
    /// Its operation and its target in the audit log.
    const NAMES: (&str, &str);
    const PURPOSE: Purpose;

    fn subject(&self) -> Subject;
    /// Boxed, so that it is compiled here and not again in each crate that calls it.
    fn apply<'a>(self, rm: &'a Active, who: &'a Identity) -> BoxFuture<'a, Answer<Self::Response>>;
}

macro_rules! changes {
    ($($request:ty => $handler:ident, $purpose:ident, $names:expr, |$it:ident| $subject:expr;)*) => {$(
        impl Change for $request {
            const NAMES: (&str, &str) = $names;
            const PURPOSE: Purpose = Purpose::$purpose;

            fn subject(&self) -> Subject {
                let $it = self;
                $subject
            }

            fn apply<'a>(
                self,
                rm: &'a Active,
                who: &'a Identity,
            ) -> BoxFuture<'a, Answer<Self::Response>> {
                Box::pin(async move { Clients(rm.0.clone()).$handler(who, self).await })
            }
        }
    )*
        pub(super) fn is_change(method: &str) -> bool {
            [$(<$request>::METHOD),*].contains(&method)
        }

        impl Clients {
            pub(super) async fn call_change(
                &self,
                who: &Identity,
                call: raddle_wire::Call,
            ) -> Answer<raddle_wire::Reply> {
                let actor = Actor { who, peer: call.link().peer };
                raddle_wire::dispatch!(self, actor, call, { $($request => audited),* })
            }
        }
    };
}

const SERVICE: &str = "ClientRMService";

changes! {
    SubmitApplicationRequest => submit, Submit, ("Submit Application Request", SERVICE), |request| {
        let context = request.context().ok();
        let context = context.as_ref();
        Subject {
            queue: context.map(|context| context.queue().into()),
            label: context.and_then(|context| context.node_label_expression.clone()),
            ..Subject::app(context.and_then(|context| context.application_id))
        }
    };
    KillApplicationRequest => kill, UseApps, ("Kill Application Request", "RMAppImpl"),
        |request| Subject::app(request.application_id);
    FailApplicationAttemptRequest => fail_attempt, UseApps, ("Fail Attempt Request", SERVICE),
        |request| {
            let attempt: Option<AttemptId> = required(request.application_attempt_id).ok();
            Subject { app: attempt.map(|id| id.app), attempt, ..Subject::default() }
        };
    UpdateApplicationPriorityRequest => set_priority, SetPriority,
        ("Update Application Priority", SERVICE),
        |request| Subject::app(Some(request.application_id));
    UpdateApplicationTimeoutsRequest => set_lifetime, UseApps,
        ("Update Application Timeouts", SERVICE),
        |request| Subject::app(Some(request.application_id));
    MoveApplicationAcrossQueuesRequest => move_to_queue, UseQueues,
        ("Move Application Request", SERVICE),
        |request| Subject {
            queue: Some(request.target_queue.clone()),
            ..Subject::app(Some(request.application_id))
        };
    SignalContainerRequest => signal, UseApps, ("Signal Container Request", SERVICE), |request| {
        let container = ContainerId::try_from(request.container_id).ok();
        Subject { app: container.map(ContainerId::app), container, ..Subject::default() }
    };
    OverrideHostRequest => override_host, Administer, ("overrideHost", "AdminService"), |request| {
        let action = request.action().as_str_name().to_lowercase();
        let reason = request.reason.as_deref().map(|reason| text::head(reason, LONGEST_REASON).into());
        Subject { host: Some(format!("{} {action}", request.host())), reason, ..Subject::default() }
    };
}

impl Clients {
    async fn audited<C: Change>(&self, actor: Actor<'_>, change: C) -> Answer<C::Response> {
        Active(self.0.clone()).try_change(actor, change).await.map_err(|(error, _)| error)
    }
}

impl Active {
    /// Obeys the ACLs. The owner rule of a local cluster is the caller's to check.
    pub async fn change<C: Change>(
        &self,
        actor: Actor<'_>,
        change: C,
    ) -> Result<C::Response, Denial> {
        self.try_change(actor, change).await.map_err(|(error, unauthorized)| match unauthorized {
            true => DenialKind::Forbidden.because(error.message),
            false => error.into(),
        })
    }

    pub async fn new_application(
        &self,
        who: &Identity,
    ) -> Result<GetNewApplicationResponse, Denial> {
        Ok(Clients(self.0.clone()).new_application(who, GetNewApplicationRequest {}).await?)
    }

    /// An error comes with whether an ACL was the cause.
    async fn try_change<C: Change>(
        &self,
        Actor { who, peer }: Actor<'_>,
        change: C,
    ) -> Result<C::Response, (RemoteError, bool)> {
        let subject = change.subject();
        let Rm { group_rules, guard, engine, .. } = &*self.0;
        let (outcome, judged) =
            match group_rules.complete_for_change(&guard.authority, who, C::PURPOSE).await {
                Ok((who, _guard)) => (change.apply(self, &who).await, Some(who)),
                Err(error) => (Err(error), None),
            };
        let mut lacking = None;
        if let (Err(_), Some(who)) = (&outcome, judged) {
            let subject = subject.clone();
            let ask = engine.read(move |view| subject.lacking(view, &who));
            lacking = ask.await.ok().flatten();
        }
        let failure = outcome.as_ref().err().map(|error| match lacking {
            Some(right) => (UNAUTHORIZED, right),
            None => (&error.message[..], "UNKNOWN"),
        });
        // In Hadoop a kill is logged by the application, and its refusal by the service.
        let (operation, target) = C::NAMES;
        let target = if failure.is_some() && subject.app.is_some() { SERVICE } else { target };
        Event::new(&who.user, Some(peer), (operation, target), failure)
            .with("APPID", subject.app)
            .with("APPATTEMPTID", subject.attempt)
            .with("CONTAINERID", subject.container)
            .with("QUEUENAME", subject.queue)
            .with("NODELABEL", subject.label)
            .with("HOST", subject.host)
            .with("REASON", subject.reason)
            .log(&self.0.settings.audit);
        outcome.map_err(|error| (error, lacking.is_some()))
    }
}
