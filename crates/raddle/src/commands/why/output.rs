//! Looks for the cause of a failure in the AM's own output.
//!
//! A node tells the ResourceManager only the last 4 KB of stderr. PySpark prints its traceback to
//! stdout, and a JVM's shutdown can log more than that after the exception.

use std::time::Duration;

use raddle_client::Cluster;
use raddle_client::logs::LogServer;
use raddle_config::Address;
use raddle_types::text;
use raddle_view::root_cause;

use crate::commands::logs::locate;
use crate::configure;

/// In the order in which they are believed.
const FILES: [&str; 2] = ["stdout", "stderr"];
const TAIL_BYTES: u64 = 128 << 10;
/// The rest of the answer is ready, so a node that has died must not hold it up.
const PATIENCE: Duration = Duration::from_secs(3);

/// `None` if the last AM's logs name no cause, or are no longer on its node.
pub async fn find_cause(cluster: &mut Cluster, app: &str) -> Option<String> {
    tokio::time::timeout(PATIENCE, search(cluster, app)).await.ok()?
}

async fn search(cluster: &mut Cluster, app: &str) -> Option<String> {
    let containers = locate(cluster, app.parse().ok()?).await.ok()?.containers;
    let am = containers.into_iter().rfind(|container| container.is_master)?;
    let (id, user) = (am.id.parse().ok()?, configure::user());
    let node = LogServer { address: Address::new(&am.site.host, am.site.http_port?), user: &user };
    let files = node.files(id).await.ok()?;
    for file in FILES.iter().filter_map(|name| files.iter().find(|file| file.name == *name)) {
        let mut tail = Vec::new();
        let from = file.length.saturating_sub(TAIL_BYTES);
        node.read(id, file, from, |bytes| std::io::Write::write_all(&mut tail, bytes))
            .await
            .ok()?;
        if let Some(cause) = root_cause(&String::from_utf8_lossy(&tail)) {
            return Some(text::head(cause, super::SHORT_LINE_BYTES).into());
        }
    }
    None
}
