use raddle_client::Cluster;
use raddle_server::api::{Application, Attempt, Evidence, Host, Why};
use raddle_types::text::printable;
use raddle_wire::proto::operator::ExplainRequest;

use crate::configure::ConfArgs;
use crate::print::{self, indented};

/// Explain why an application waits, failed or ran where it did, or why a host has its standing
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  raddle why application_1700000000000_0007\n  raddle why worker17.example.com"
)]
pub struct Args {
    /// An application id or a host name
    #[arg(value_name = "APP|HOST")]
    subject: String,
    #[command(flatten)]
    conf: ConfArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let why = ask(&mut args.conf.cluster()?, args.subject).await?;
    if args.json { print::json(&why) } else { Ok(print::line(tell(&why))?) }
}

pub async fn ask(cluster: &mut Cluster, subject: String) -> anyhow::Result<Why> {
    let reply = cluster.ask(&ExplainRequest { subject: Some(subject) }).await?;
    Ok(serde_json::from_str(&reply)?)
}

pub fn tell(why: &Why) -> String {
    let paragraphs = match why {
        Why::Application(app) => application(app),
        Why::Host(host) => self::host(host),
    };
    paragraphs
        .into_iter()
        .filter(|paragraph| !paragraph.is_empty())
        .collect::<Vec<_>>()
        .join("\n\n")
}

fn application(app: &Application) -> Vec<String> {
    let Application { id, name, user, state, final_status, .. } = app;
    let result =
        if state == "FINISHED" { format!(", and reported {final_status}") } else { String::new() };
    let mut lines =
        vec![printable(&format!("{id} ({name}, by {user}) is {state}{result}.")).into_owned()];
    lines.extend(app.waiting.iter().chain([&app.conclusion]).map(|text| indented(text, 0)));
    lines.extend(app.attempts.iter().map(attempt));
    lines
}

fn attempt(Attempt { number, host, placement, outcome, detail, .. }: &Attempt) -> String {
    let place = host.as_ref().map_or(String::new(), |host| format!(" on {host}"));
    let mut lines = vec![format!("Attempt {number}{place}: the AM {outcome}.")];
    lines.extend(placement.iter().map(|reason| format!("  It was put there because {reason}.")));
    lines.extend(Some(indented(detail, 4)).filter(|detail| !detail.is_empty()));
    lines.join("\n")
}

fn host(host: &Host) -> Vec<String> {
    let Host { host: name, standing, score, meaning, .. } = host;
    let mut lines =
        vec![format!("{name} is {standing}, with {score:.1} points against it. {meaning}")];
    let troubled = host.nodes.iter().filter(|node| node.condition() != "RUNNING");
    lines.extend(troubled.map(|node| {
        let line = format!(
            "Its node on port {} is {}. {}",
            node.port,
            node.condition(),
            node.health_report
        );
        printable(line.trim_end()).into_owned()
    }));
    let attributes = host.nodes.iter().take(1).flat_map(|node| &node.attributes);
    let attributes = Vec::from_iter(attributes.map(|(name, value)| format!("{name}={value}")));
    lines.extend(
        (!attributes.is_empty())
            .then(|| format!("Attributes: {}", printable(&attributes.join(", ")))),
    );
    lines.extend(host.users.iter().map(|own| {
        printable(&format!("For {} alone it is {}. {}", own.user, own.standing, own.next))
            .into_owned()
    }));
    let headings = ["APPLICATION", "USER", "FAILED HERE", "ELSEWHERE", "POINTS"];
    lines.push(match host.evidence.is_empty() {
        true => "No application's failures are held against it.".into(),
        false => print::table(headings, host.evidence.iter().map(evidence)),
    });
    lines.extend(
        host.common_error.iter().map(|error| format!("Common error: {}", printable(error))),
    );
    lines.push(format!("Next: {}", host.next));
    lines
}

fn evidence(row: &Evidence) -> [String; 5] {
    [
        row.application.clone(),
        row.user.clone(),
        row.failures_here.to_string(),
        row.elsewhere(),
        match &row.discount {
            Some(discount) => format!("{:.1} ({discount})", row.counted),
            None => format!("{:.1}", row.counted),
        },
    ]
}
