//! Prometheus's text format. No label names an application or a user, and a host gets series of its
//! own only while it is in doubt, so their number stays small.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use raddle_core::health::Standing;
use raddle_core::{AppState, NodeState, PartitionReport};
use raddle_server::snapshot::{NodeRow, QueueRow, Totals};
use raddle_server::{api, sinks};
use raddle_types::Resource;

use super::Tables;
use crate::Web;

const STANDINGS: [Standing; 5] = [
    Standing::Healthy,
    Standing::Suspect,
    Standing::Probation,
    Standing::NoMasters,
    Standing::Quarantined,
];

pub async fn text(State(web): State<Web>) -> Response {
    let (tables, mut out) = (Tables::read(&web).await, Families::default());
    out.gauge("raddle_build_info", "The version in use.")
        .add(&[("version", env!("CARGO_PKG_VERSION"))], 1);
    out.gauge("raddle_active", "1 if this ResourceManager is the active one, 0 on a standby.")
        .add(&[], u8::from(tables.is_some()));
    out.gauge("process_start_time_seconds", "When this process started, since the epoch.")
        .add(&[], web.site.started.0 / 1000);
    out.gauge("raddle_log_waiting_lines", "Lines that wait to be written to a log.");
    sinks::ALL.iter().for_each(|sink| out.add(&[("log", sink.name)], sink.waiting()));
    out.counter(
        "raddle_log_dropped_lines_total",
        "Lines that a blocked or failing log did not get.",
    );
    sinks::ALL.iter().for_each(|sink| out.add(&[("log", sink.name)], sink.dropped()));
    let text = match tables {
        Some(tables) => {
            tables.rm.clone().offload(move || out.with_process().with(&tables).text).await
        }
        None => out.with_process().text,
    };
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response()
}

#[derive(Default)]
struct Families {
    text: String,
    /// The one being written.
    name: String,
}

impl Families {
    fn family(&mut self, name: &str, kind: &str, help: &str) -> &mut Self {
        let _ = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        self.name = name.into();
        self
    }

    fn gauge(&mut self, name: &str, help: &str) -> &mut Self {
        self.family(name, "gauge", help)
    }

    fn counter(&mut self, name: &str, help: &str) -> &mut Self {
        self.family(name, "counter", help)
    }

    fn add(&mut self, labels: &[(&str, &str)], value: impl Display) {
        self.text += &self.name;
        for (index, (name, label)) in labels.iter().enumerate() {
            let label = label.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            let _ = write!(self.text, "{}{name}=\"{label}\"", if index == 0 { '{' } else { ',' });
        }
        let _ = writeln!(self.text, "{} {value}", if labels.is_empty() { "" } else { "}" });
    }

    fn with_process(mut self) -> Self {
        let Ok(process) = procfs::process::Process::myself() else { return self };
        if let Ok(stat) = process.stat() {
            self.gauge("process_resident_memory_bytes", "Memory that this process holds.")
                .add(&[], stat.rss * procfs::page_size());
            self.counter("process_cpu_seconds_total", "Processor time that this process has used.")
                .add(&[], (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64);
        }
        let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        if let (Ok(open), Some(limit)) = (process.fd_count(), limit) {
            self.gauge("process_open_fds", "Open files and connections.").add(&[], open);
            self.gauge("process_max_fds", "The limit on open files and connections.")
                .add(&[], limit);
        }
        self
    }

    fn with(mut self, tables: &Tables) -> Self {
        self.gauge("raddle_store_failing", "1 while the state store does not take writes.")
            .add(&[], u8::from(tables.rm.store_is_failing()));
        self.gauge("raddle_waiting_calls", "Calls that wait for the scheduler, by who made them.");
        for (caller, count) in ["nodes", "masters", "clients"].iter().zip(tables.rm.waiting_calls())
        {
            self.add(&[("caller", caller)], count);
        }
        self.nodes(tables);
        self.applications(tables);
        self.shares(tables);
        self
    }

    fn nodes(&mut self, Tables { nodes, queues, .. }: &Tables) {
        let (totals, current) = (Totals::of(nodes, queues), api::current(nodes));
        self.gauge("raddle_nodes", "Nodes by state, without those that came back on another port.");
        for state in NodeState::ALL {
            let count = current.iter().filter(|node| node.report.state == state).count();
            self.add(&[("state", &state.name().to_lowercase())], count);
        }
        self.gauge(
            "raddle_nodes_silent",
            "Nodes that have missed heartbeats and are not yet lost.",
        );
        let is_silent = |node: &&&NodeRow| node.silent_for.is_some();
        self.add(&[], current.iter().filter(is_silent).count());
        self.gauge("raddle_hosts", "Hosts with a live node, by standing.");
        for standing in STANDINGS {
            self.add(&[("standing", standing.name())], totals.hosts(standing));
        }
        let is_in_doubt =
            |node: &&NodeRow| node.standing != Standing::Healthy && node.report.state.is_active();
        let in_doubt: BTreeMap<_, _> =
            nodes.iter().filter(is_in_doubt).map(|node| (&*node.report.id.host, node)).collect();
        self.gauge("raddle_host_standing", "1 for each host with a live node that is not healthy.");
        for (host, node) in &in_doubt {
            self.add(&[("host", host), ("standing", node.standing.name())], 1);
        }
        self.gauge("raddle_host_score", "Points of evidence against each of those hosts.");
        in_doubt.iter().for_each(|(host, node)| self.add(&[("host", host)], node.score));
        for (unit, amount) in UNITS {
            self.gauge(
                &format!("raddle_partition_{unit}"),
                "The size of a partition's running nodes.",
            );
            for partition in &queues.partitions {
                self.add(&[("partition", &partition.label)], amount(partition.capacity));
            }
        }
    }

    /// Only leaves have series, so that a sum over queues counts nothing twice.
    fn applications(&mut self, Tables { rm, apps, queues, .. }: &Tables) {
        let leaves = || queues.rows.iter().filter(|row| row.leaf.is_some());
        let mut counters = |name, help, count: fn(&QueueRow) -> u64| {
            self.counter(name, help);
            leaves().for_each(|row| self.add(&[("queue", &row.settings.path)], count(row)));
        };
        counters("raddle_applications_submitted_total", "Applications that a queue took.", |row| {
            row.tally.submitted
        });
        counters("raddle_containers_allocated_total", "Containers granted.", |row| {
            row.tally.allocated
        });
        counters("raddle_containers_released_total", "Containers that ended.", |row| {
            row.tally.released
        });
        self.counter(
            "raddle_applications_ended_total",
            "Applications that ended, by their last state.",
        );
        for QueueRow { settings, tally, .. } in leaves() {
            for (state, count) in
                [("finished", tally.finished), ("failed", tally.failed), ("killed", tally.killed)]
            {
                self.add(&[("queue", &settings.path), ("state", state)], count);
            }
        }
        self.gauge("raddle_applications", "Live applications, by state.");
        for row in leaves() {
            for (state, count) in [("accepted", row.pending_apps), ("running", row.running_apps)] {
                self.add(&[("queue", &row.settings.path), ("state", state)], count);
            }
        }
        let mut longest = BTreeMap::<&str, u64>::new();
        for app in apps.iter().filter(|app| app.state == AppState::Accepted) {
            let since = app.attempt.as_ref().map_or(app.submitted, |attempt| attempt.started);
            let wait = longest.entry(&app.queue).or_default();
            *wait = (rm.now() - since).as_secs().max(*wait);
        }
        self.gauge(
            "raddle_queue_longest_wait_seconds",
            "The longest that an application has now waited for its AM to run.",
        );
        for QueueRow { settings, .. } in leaves() {
            self.add(&[("queue", &settings.path)], longest.get(&settings.path[..]).unwrap_or(&0));
        }
    }

    fn shares(&mut self, Tables { queues, .. }: &Tables) {
        let matters = |share: &&PartitionReport| {
            let in_use = share.containers > 0 || share.pending_containers > 0;
            share.label.is_empty() || share.absolute_parts.0 > 0.0 || in_use
        };
        let leaves = queues.rows.iter().filter(|row| row.leaf.is_some());
        let shares: Vec<_> = leaves
            .flat_map(|row| {
                row.partitions.iter().filter(matters).map(|share| (&row.settings.path, share))
            })
            .collect();
        let mut gauge = |name: &str, help: &str, value: &dyn Fn(&PartitionReport) -> u64| {
            self.gauge(&format!("raddle_queue_{name}"), help);
            for (path, share) in &shares {
                self.add(&[("queue", path), ("partition", &share.label)], value(share));
            }
        };
        gauge("containers", "Containers that a queue holds.", &|share| share.containers as u64);
        gauge("pending_containers", "Containers that a queue waits for.", &|share| {
            share.pending_containers
        });
        for (unit, amount) in UNITS {
            gauge(&format!("guaranteed_{unit}"), "What a queue is due.", &|share| {
                amount(share.guaranteed)
            });
            gauge(&format!("maximum_{unit}"), "What a queue may hold.", &|share| {
                amount(share.ceiling)
            });
            gauge(&format!("used_{unit}"), "What a queue holds.", &|share| amount(share.used));
            gauge(&format!("pending_{unit}"), "What a queue waits for.", &|share| {
                amount(share.pending)
            });
        }
    }
}

type Amount = fn(Resource) -> u64;

const UNITS: [(&str, Amount); 2] = [
    ("memory_bytes", |size| size.memory_mb.saturating_mul(1 << 20)),
    ("vcores", |size| size.vcores.into()),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_cannot_end_its_line() {
        let mut out = Families::default();
        out.gauge("g", "Help.").add(&[("host", "a\"} 1\nup\\"), ("b", "")], 2);
        assert_eq!(out.text.lines().last(), Some(r#"g{host="a\"} 1\nup\\",b=""} 2"#));
    }
}
