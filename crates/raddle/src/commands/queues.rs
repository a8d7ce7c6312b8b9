use raddle_server::api::{Queue, QueueShare};
use raddle_types::text;
use raddle_wire::proto::operator::ListQueuesRequest;

use crate::configure::ConfArgs;
use crate::print;

/// List queues, with what each is guaranteed, holds and waits for
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  raddle queues\n  raddle queues --json | jq -r '.[] | select(.pending_apps > 0) | .path'"
)]
pub struct Args {
    #[command(flatten)]
    conf: ConfArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let reply = args.conf.cluster()?.ask(&ListQueuesRequest {}).await?;
    let queues: Vec<Queue> = serde_json::from_str(&reply)?;
    if args.json {
        return print::json(&queues);
    }
    // Every queue may use every label by default; only those that matter to it get a row.
    let matters = |share: &&QueueShare| {
        share.label.is_empty()
            || share.guaranteed_share > 0.0
            || share.containers > 0
            || share.pending_containers > 0
    };
    let rows = queues.iter().flat_map(|queue| {
        queue.partitions.iter().filter(matters).map(move |share| cells(queue, share))
    });
    let headings = [
        "QUEUE",
        "STATE",
        "RUNNING",
        "WAITING",
        "LABEL",
        "GUARANTEED",
        "MAXIMUM",
        "USED",
        "PENDING",
    ];
    Ok(print::line(print::table(headings, rows))?)
}

fn cells(queue: &Queue, share: &QueueShare) -> [String; 9] {
    let once = |cell: String| if share.label.is_empty() { cell } else { String::new() };
    [
        queue.path.clone(),
        once(queue.state.clone()),
        once(queue.running_apps.to_string()),
        once(queue.pending_apps.to_string()),
        if share.label.is_empty() { "-".into() } else { share.label.clone() },
        format!(
            "{} ({:.0}%)",
            text::memory(share.guaranteed.memory_mb),
            100.0 * share.guaranteed_share
        ),
        text::memory(share.maximum.memory_mb),
        text::memory(share.used.memory_mb),
        text::memory(share.pending.memory_mb),
    ]
}
