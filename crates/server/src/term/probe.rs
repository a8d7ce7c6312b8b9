//! What a probe's container runs.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use raddle_wire::Message;
use raddle_wire::proto::{ContainerLaunchContext, LogAggregationContext};

const SCRIPT: &str = r#"set -e
IFS=, read -ra folders <<<"$PWD,$LOCAL_DIRS,$LOG_DIRS"
for folder in "${folders[@]}"; do
  [[ -z $folder ]] || { echo probe >"$folder/probe" && rm "$folder/probe"; }
done
java=${JAVA_HOME:+$JAVA_HOME/bin/java}
java=${java:-$(command -v java || true)}
[[ -z $java ]] || "$java" -Xmx16m -Xshare:auto -version 2>&1
"#;

/// `command` is the operator's own check, which runs last.
pub fn context(command: Option<&str>) -> Vec<u8> {
    // A node puts a container's command inside double quotes, which would mangle any script.
    let script = STANDARD.encode(format!("{SCRIPT}{}\n", command.unwrap_or_default()));
    let command =
        format!("bash <(echo {script} | base64 -d) 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr");
    ContainerLaunchContext { command: vec![command], ..Default::default() }.encode_to_vec()
}

/// Keeps probes' logs out of the cluster's file system.
pub fn log_aggregation() -> Vec<u8> {
    const POLICY: &str = "org.apache.hadoop.yarn.server.nodemanager.containermanager.logaggregation.\
                          NoneContainerLogAggregationPolicy";
    LogAggregationContext {
        log_aggregation_policy_class_name: Some(POLICY.into()),
        ..Default::default()
    }
    .encode_to_vec()
}
