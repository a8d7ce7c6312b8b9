//! Writing to the terminal. Unlike `println!`, nothing here panics on a closed pipe.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use comfy_table::{Table, presets};
use raddle_server::sinks;
use raddle_types::text;

static IS_DAEMON: AtomicBool = AtomicBool::new(false);

/// From now on remarks join the daemon's log, so that a blocked standard error holds nothing up.
pub fn as_daemon() {
    IS_DAEMON.store(true, Ordering::Relaxed);
}

/// A result, on standard output.
pub fn line(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

/// A remark, on standard error.
pub fn note(text: impl Display) {
    let text = text::printable_lines(&text.to_string()).to_string();
    if IS_DAEMON.load(Ordering::Relaxed) {
        sinks::DAEMON.print(text);
    } else {
        let _ = writeln!(io::stderr(), "{text}");
    }
}

/// The error that ends the process.
pub fn fatal(error: impl Display) {
    let text = format!("error: {error}");
    if IS_DAEMON.load(Ordering::Relaxed) {
        sinks::DAEMON.print_urgently(text::printable_lines(&text).to_string());
        sinks::DAEMON.flush();
    } else {
        note(text);
    }
}

pub fn json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(line(serde_json::to_string_pretty(value)?)?)
}

/// Aligned columns. Cells may hold users' text.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(headings);
    for row in rows {
        table.add_row(row.iter().map(|cell| text::printable(cell).replace('\t', " ")));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

pub fn indented(text: &str, depth: usize) -> String {
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    lines
        .map(|line| format!("{:depth$}{}", "", text::printable(line)))
        .collect::<Vec<_>>()
        .join("\n")
}
