//! Figures for dashboards: Hadoop's JMX beans, and Prometheus's text.

mod families;
mod jmx;
mod prometheus;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use raddle_health::Outage;
use raddle_server::{Active, Apps, Denial};
use raddle_view::{NodeRow, Queues};

use crate::Web;

pub fn router() -> Router<Web> {
    Router::new().route("/jmx", get(jmx::beans)).route("/metrics", get(prometheus::text))
}

struct Tables {
    rm: Active,
    apps: Arc<Apps>,
    nodes: Arc<Vec<NodeRow>>,
    queues: Arc<Queues>,
    outage: Option<Outage>,
}

impl Tables {
    /// `None` on a standby, which answers for itself rather than redirecting.
    async fn read(web: &Web) -> Option<Self> {
        let rm = web.handle.active()?;
        let tables: Result<_, Denial> =
            tokio::try_join!(rm.apps(), rm.nodes(), rm.queues(), rm.outage());
        tables.ok().map(|(apps, nodes, queues, outage)| Self { rm, apps, nodes, queues, outage })
    }
}
