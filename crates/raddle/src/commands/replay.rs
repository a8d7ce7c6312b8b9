//! `raddle replay`: host scoring over a job history, offline.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use raddle_health::HealthSettings;
use raddle_sim::{History, HostReport, Report, replay};
use raddle_types::text::count;

use crate::print;

/// The table lists every barred host, and suspects until it has this many rows.
const SHORT_TABLE_ROWS: usize = 20;

/// Find sick hosts in a job history, without a cluster
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  raddle replay exits.csv\n  raddle replay trace.json.gz --json"
)]
pub struct Args {
    /// Rumen JSON, or CSV with the columns end_ms, host, job_id, user, result and optionally
    /// start_ms and type. It may be gzipped
    file: PathBuf,
    /// List every suspect host too
    #[arg(long)]
    all: bool,
    /// Print JSON, with the evidence against each host
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    let history = read(&args.file).map_err(|error| anyhow!("{}: {error}", args.file.display()))?;
    let bar = progress("Scoring", history.rows.len() as u64)?;
    let report = replay(&history, HealthSettings::default(), |rows| bar.set_position(rows as u64));
    drop(bar);
    if args.json {
        return print::json(&report);
    }
    Ok(print::line(describe(&report, args.all))?)
}

fn read(path: &Path) -> Result<History> {
    let file = File::open(path)?;
    let bar = progress("Reading", file.metadata()?.len())?;
    Ok(History::read(bar.wrap_read(file))?)
}

/// Drawn on standard error, and only if that is a terminal.
fn progress(doing: &'static str, total: u64) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg} {bar:40} {percent}%")?;
    let bar = ProgressBar::new(total).with_style(style).with_message(doing);
    Ok(bar.with_finish(ProgressFinish::AndClear))
}

fn describe(report: &Report, all: bool) -> String {
    let (barred, suspects): (Vec<_>, Vec<_>) = (report.hosts.iter()).partition(|host| {
        host.peak.bars_ams() || !host.barred_for.is_empty() || !host.barred_for_types.is_empty()
    });
    let for_all = barred.iter().filter(|host| host.peak.bars_ams()).count();
    let mut text = format!(
        "{} of {} by {} on {}, with {}.\n",
        count(report.exits, "exit"),
        count(report.jobs, "job"),
        count(report.users, "user"),
        count(report.hosts_seen, "host"),
        count(report.failures, "failure"),
    );
    if !report.outages.is_empty() {
        let outages = count(report.outages.len(), "cluster-wide outage");
        text += &format!("Failures during {outages} count against no host.\n");
    }
    if report.hosts.is_empty() {
        return text + "Every host stayed healthy.";
    }
    text += &format!(
        "Barred from AMs: {} for everyone, {} for single users or types. Only suspect: {}.\n\n",
        count(for_all, "host"),
        barred.len() - for_all,
        suspects.len(),
    );
    let rows = if all { report.hosts.len() } else { barred.len().max(SHORT_TABLE_ROWS) };
    let headings = ["HOST", "PEAK", "FAULT", "BARRED", "FAILED", "SUCCEEDED", "EVIDENCE"];
    text += &print::table(headings, barred.into_iter().chain(suspects).take(rows).map(row));
    if let Some(hidden @ 1..) = report.hosts.len().checked_sub(rows) {
        text += &format!("\n\n{} not shown: add --all.", count(hidden, "suspect host"));
    }
    text
}

fn row(host: &HostReport) -> [String; 7] {
    let barred = match (
        host.failures_to_bar,
        &[&host.barred_for[..], &host.barred_for_types].concat()[..],
    ) {
        (Some(failures), _) => format!("after {}", count(failures, "failure")),
        (None, []) => "no".into(),
        (None, users) => format!("for {}", users.join(", ")),
    };
    let mut evidence = host.witnesses.first().map_or_else(String::new, |first| {
        let elsewhere = u64::from(first.failures_elsewhere) + u64::from(first.successes_elsewhere);
        format!(
            "{} failed {} here, {} of {elsewhere} elsewhere",
            first.job, first.failures_here, first.failures_elsewhere
        )
    });
    if let Some(excused @ 1..) = host.witnesses.first().map(|first| first.excused_elsewhere) {
        evidence += &format!(" ({excused} on doubtful hosts)");
    }
    if host.witnesses.len() > 1 {
        evidence += &format!("; {}", count(host.witnesses.len() - 1, "more job"));
    }
    if let Some(error) = &host.common_error {
        evidence += &format!("; {error}");
    }
    let (failures, successes) = (host.failures.to_string(), host.successes.to_string());
    [
        host.host.clone(),
        host.peak.to_string(),
        host.faults.join(", "),
        barred,
        failures,
        successes,
        evidence,
    ]
}
