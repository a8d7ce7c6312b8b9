//! The ResourceManager's web port: Hadoop's REST API and raddle's own, pages, metrics, and the
//! proxy to applications' own pages.

mod error;
mod guard;
mod listen;
mod pages;
mod params;
mod standby;
mod status;
mod viewer;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::{Router, middleware};
use raddle_config::{Address, RmSettings};
use raddle_server::Handle;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub use crate::listen::BindError;
#[allow(unused_imports)]
use crate::viewer::{Rm, Viewer};

/// What every route shares.
#[derive(Clone)]
struct Web {
    handle: Handle,
    site: Arc<Site>,
}

/// What is fixed once the port is open.
struct Site {
    settings: RmSettings,
    bound: SocketAddr,
    /// The one user that `raddle up` serves.
    owner: Option<String>,
}

/// An open port that does not answer yet.
pub struct WebPort(Option<(TcpListener, SocketAddr, RmSettings)>);

impl WebPort {
    /// Opens the port, unless the web server is off. If that was to be any free port, `settings`
    /// gets its number, so call this before the RPC server, which hands out links to it.
    pub async fn bind(settings: &mut RmSettings) -> Result<Self, BindError> {
        if !settings.web.enabled {
            return Ok(Self(None));
        }
        let Address { host, port } = &settings.addresses.web;
        let (socket, bound) =
            listen::bind(settings.bind_host.as_ref().unwrap_or(host), *port).await?;
        settings.addresses.web.port = bound.port();
        Ok(Self(Some((socket, bound, settings.clone()))))
    }

    /// With an `owner`, the name of the user who runs this process, nobody else but root may change
    /// anything.
    pub fn serve(self, handle: Handle, owner: Option<String>) -> WebServer {
        let mut server = WebServer { url: None, tasks: JoinSet::new() };
        if let Some((socket, bound, settings)) = self.0 {
            let url = server.url.insert(format!("http://{}/", settings.addresses.web));
            tracing::info!("pages, REST and metrics are at {url}");
            let web = Web { handle, site: Arc::new(Site { settings, bound, owner }) };
            server.tasks.spawn(listen::serve(socket, router(web)));
        }
        server
    }
}

/// Dropping it closes the port and every connection.
pub struct WebServer {
    url: Option<String>,
    tasks: JoinSet<()>,
}

impl WebServer {
    /// `None` if the web server is off.
    pub fn url(&self) -> Option<&str> {
        self.url.as_deref()
    }
}

fn router(web: Web) -> Router {
    Router::new()
        .merge(status::router())
        .merge(pages::router())
        .layer(middleware::from_fn_with_state(web.clone(), guard::guard))
        .with_state(web)
}
