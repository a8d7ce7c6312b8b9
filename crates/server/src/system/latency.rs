//! Histograms of how long things take. They belong to the process, so a failover resets none.

use std::sync::LazyLock;
use std::time::Duration;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use raddle_wire::Protocol;

/// Upper bounds in seconds. The last is the time after which the store counts as failing.
const BUCKETS: [f64; 14] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0];

static RPC: LazyLock<Family<[(&str, &str); 2], Histogram>> =
    LazyLock::new(|| Family::new_with_constructor(histogram));
pub(crate) static SCHEDULER_STEP: LazyLock<Histogram> = LazyLock::new(histogram);
pub(crate) static STORE_WRITE: LazyLock<Histogram> = LazyLock::new(histogram);

fn histogram() -> Histogram {
    Histogram::new(BUCKETS)
}

pub(crate) fn record_rpc(protocol: Protocol, method: Option<&'static str>, took: Duration) {
    let protocol = protocol.name().rsplit('.').next().unwrap_or_default().trim_end_matches("PB");
    let labels = [("protocol", protocol), ("method", method.unwrap_or("other"))];
    RPC.get_or_create(&labels).observe(took.as_secs_f64());
}

pub fn register(registry: &mut Registry) {
    let help = "From reading an RPC call to having its reply or refusal";
    registry.register("raddle_rpc_duration_seconds", help, RPC.clone());
    let help = "One step of the scheduler: serving a batch of calls and placing containers";
    registry.register("raddle_scheduler_step_duration_seconds", help, SCHEDULER_STEP.clone());
    let help = "Writing one batch of changes to the state store";
    registry.register("raddle_store_write_duration_seconds", help, STORE_WRITE.clone());
}
