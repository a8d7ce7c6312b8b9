use std::process::ExitCode;

use raddle_config::{Origin, Problem, Reader, RmSettings, Source};
use raddle_core::QUEUE;
use raddle_types::text;
use serde_json::json;

use crate::configure::ConfArgs;
use crate::print;

/// Read a configuration offline; exit 0 if `serve` would accept it, 1 if not
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  raddle check --conf /etc/hadoop/conf")]
pub struct Args {
    #[command(flatten)]
    conf: ConfArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let problems = problems(&args.conf.source());
    let errors = problems.iter().filter(|problem| problem.is_error()).count();
    if args.json {
        let queues = ["root", QUEUE].map(|path| json!({ "path": path }));
        print::json(
            &json!({ "queues": queues, "problems": Vec::from_iter(problems.iter().map(to_json)) }),
        )?;
    } else {
        for problem in &problems {
            print::line(format_args!("{}: {problem}", problem.severity))?;
        }
        let verdict = if errors == 0 { "would start" } else { "would not start" };
        let (errors, warnings) =
            (text::count(errors, "error"), text::count(problems.len() - errors, "warning"));
        print::line(format_args!("{errors}, {warnings}: `raddle serve` {verdict}."))?;
    }
    Ok(if errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn problems(source: &Source) -> Vec<Problem> {
    source.load().map_or_else(
        |problem| vec![problem],
        |configuration| {
            let mut reader = Reader::new(&configuration);
            RmSettings::read(&mut reader);
            reader.finish()
        },
    )
}

fn to_json(Problem { severity, key, origin, message }: &Problem) -> serde_json::Value {
    let (file, line) = match origin {
        Origin::File { path, line } => (Some(path.display().to_string()), *line),
        Origin::Default | Origin::Override => (None, None),
    };
    json!({ "severity": severity.to_string(), "key": key, "message": message, "file": file, "line": line })
}
