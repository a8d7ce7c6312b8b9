//! The settings of a secure cluster. Reading them opens no keytab and no key store.

mod names;
mod policy;
mod stores;
mod tokens;
mod web;

use std::fmt;

use raddle_types::Protection;

pub use self::names::NameRules;
pub use self::policy::{ServiceAcl, ServicePolicy};
pub use self::stores::{KeyStoreFile, TrustSettings};
pub use self::tokens::{DelegationSettings, RenewalSettings, ServiceKeys};
pub(crate) use self::web::WebSecurity;
pub use self::web::{CookieSettings, HttpsSettings, SpnegoSettings};
use crate::{Origin, Problem, Reader};

pub(crate) const AUTHENTICATION: &str = "hadoop.security.authentication";
const RM_PRINCIPAL: &str = "yarn.resourcemanager.principal";

/// A value with the place where it was set, for faults that show only when it is used.
#[derive(Clone, PartialEq)]
pub struct Setting {
    pub key: String,
    /// Empty if it is not set.
    pub value: String,
    origin: Origin,
}

/// The value may be a password.
impl fmt::Debug for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.key)
    }
}

impl Setting {
    pub(crate) fn read(reader: &mut Reader<'_>, key: &str) -> Self {
        let value = reader.string(key).unwrap_or_default();
        Self { key: key.into(), value, origin: reader.configuration().origin(key) }
    }

    /// Word it as "cause; fix".
    pub fn error(&self, message: impl Into<String>) -> Problem {
        Problem::error(self.origin.clone(), &self.key, message)
    }
}

/// A daemon's principal, in which `_HOST` has yet to be replaced, and its keytab.
#[derive(Clone, Debug, PartialEq)]
pub struct ServiceLogin {
    pub principal: Setting,
    pub keytab: Setting,
}

impl ServiceLogin {
    /// From `PREFIX.principal` and `PREFIX.keytab`.
    pub(crate) fn read(reader: &mut Reader<'_>, prefix: &str) -> Self {
        let [principal, keytab] =
            ["principal", "keytab"].map(|name| Setting::read(reader, &format!("{prefix}.{name}")));
        Self { principal, keytab }
    }

    pub(crate) fn require(self, reader: &mut Reader<'_>, example: &str) -> Self {
        for (setting, fix) in
            [(&self.principal, example), (&self.keytab, "the file that holds the principal's keys")]
        {
            if setting.value.is_empty() {
                reader.error(
                    &setting.key,
                    format!("is not set, and Kerberos needs it; set it to {fix}"),
                );
            }
        }
        self
    }
}

/// Any value that is not known is an error, since running open instead would be worse.
pub(crate) fn uses_kerberos(reader: &mut Reader<'_>) -> bool {
    let parse =
        |text: &str| ["simple", "kerberos"].iter().position(|it| it.eq_ignore_ascii_case(text));
    reader.parsed(AUTHENTICATION, "simple or kerberos", parse) == Some(1)
}

pub(crate) fn protection(reader: &mut Reader<'_>) -> Vec<Protection> {
    let level =
        |name: &String| Protection::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(name));
    let parse = |text: &str| {
        let levels: Vec<_> =
            crate::reader::split_list(text).iter().map(level).collect::<Option<_>>()?;
        (!levels.is_empty()).then_some(levels)
    };
    let wanted = "authentication, integrity or privacy, or a list of them";
    reader
        .parsed("hadoop.rpc.protection", wanted, parse)
        .unwrap_or(vec![Protection::Authentication])
}

/// What a client expects a server's principal to be.
#[derive(Clone, Debug)]
pub struct ExpectedPrincipal {
    pub key: &'static str,
    pub name: Option<String>,
    /// It takes the place of `name`.
    pub pattern: Option<String>,
}

impl ExpectedPrincipal {
    fn read(reader: &mut Reader<'_>, key: &'static str) -> Self {
        Self { key, name: reader.string(key), pattern: reader.string(&format!("{key}.pattern")) }
    }
}

/// What the commands need to reach a cluster.
pub struct ClientSecurity {
    /// `None` without Kerberos.
    pub server: Option<ExpectedPrincipal>,
    /// The levels to accept, best first.
    pub protection: Vec<Protection>,
    /// Whether web ports speak plain HTTP, and believe any name.
    pub has_open_web: bool,
}

impl ClientSecurity {
    pub fn read(reader: &mut Reader<'_>) -> Self {
        let server = uses_kerberos(reader).then(|| ExpectedPrincipal::read(reader, RM_PRINCIPAL));
        if server.as_ref().is_some_and(|it| it.name.is_none() && it.pattern.is_none()) {
            reader.error(RM_PRINCIPAL, "is not set, so there is no telling the ResourceManager from an impostor; copy it from the cluster's yarn-site.xml");
        }
        let mut is_default = |key, default: &str| {
            reader.string(key).is_none_or(|value| value.eq_ignore_ascii_case(default))
        };
        let has_open_web = server.is_none()
            && is_default("yarn.http.policy", "HTTP_ONLY")
            && is_default("hadoop.http.authentication.type", "simple");
        Self {
            protection: if server.is_some() { protection(reader) } else { Protection::ALL.into() },
            server,
            has_open_web,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Kerberos {
    pub login: ServiceLogin,
    /// Who may register nodes. If it is empty, that is whoever has the ResourceManager's short name.
    pub node_principal: Setting,
    pub renewal: RenewalSettings,
}

/// These stay as they were at the start, so that no edit can open a running cluster.
#[derive(Clone, Debug)]
pub struct Security {
    pub kerberos: Option<Kerberos>,
    pub protection: Vec<Protection>,
    /// Empty unless RPC or the web port takes Kerberos.
    pub name_rules: NameRules,
    pub spnego: Option<SpnegoSettings>,
    pub https: Option<HttpsSettings>,
    /// For the servers that the ResourceManager calls over HTTPS.
    pub trust: TrustSettings,
    pub delegation: DelegationSettings,
    /// Whether hadoop-policy.xml applies.
    pub authorization: bool,
}

impl Security {
    /// Whether only admins may read the metrics and the configuration.
    pub fn hides_metrics(&self) -> bool {
        self.spnego.as_ref().is_some_and(|it| it.metrics_are_for_admins)
    }

    pub(crate) fn read(reader: &mut Reader<'_>, web: WebSecurity) -> Self {
        let kerberos = uses_kerberos(reader).then(|| Kerberos::read(reader));
        let has_principals = kerberos.is_some() || web.spnego.is_some();
        Self {
            protection: protection(reader),
            name_rules: if has_principals {
                NameRules::read(reader, kerberos.is_some())
            } else {
                NameRules::default()
            },
            kerberos,
            spnego: web.spnego,
            https: web.https,
            trust: TrustSettings::read(reader),
            delegation: DelegationSettings::read(reader),
            authorization: reader.bool(policy::SWITCH, false),
        }
    }
}

impl Kerberos {
    fn read(reader: &mut Reader<'_>) -> Self {
        let login = ServiceLogin::read(reader, "yarn.resourcemanager")
            .require(reader, "a principal such as rm/_HOST@EXAMPLE.COM");
        // With SPNEGO off, Hadoop uses these only for servlets that raddle lacks.
        for name in ["principal", "keytab-file"] {
            reader.accept(&format!("yarn.resourcemanager.webapp.spnego-{name}"));
        }
        let node_principal = Setting::read(reader, "yarn.nodemanager.principal");
        if node_principal.value.is_empty() {
            reader.warn(&node_principal.key, "is not set, so only principals with the ResourceManager's own short name may register nodes; set it as on the nodes");
        }
        Self { login, node_principal, renewal: RenewalSettings::read(reader) }
    }
}
