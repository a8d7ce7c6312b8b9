//! Cuts a node's diagnostics down to size.

use raddle_types::text;
use raddle_view::telling_line;

use super::attempt::FailureCause;

/// One line for a failure, without ids, so that the same fault reads the same in every job.
pub fn gist(cause: FailureCause, diagnostics: &str) -> String {
    match telling_line(diagnostics) {
        Some(line) => format!("{}: {}", cause.phrase(), without_ids(text::head(line, 400))),
        None => cause.phrase(),
    }
}

fn without_ids(line: &str) -> String {
    let is_part = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut plain = String::new();
    for piece in line.split_inclusive(|c| !is_part(c)) {
        let word = piece.trim_end_matches(|c| !is_part(c));
        match word.split_once('_') {
            Some((kind @ ("application" | "appattempt" | "container"), rest))
                if rest.ends_with(|c: char| c.is_ascii_digit()) =>
            {
                plain.extend(["<", kind, ">", &piece[word.len()..]]);
            }
            _ => plain += piece,
        }
    }
    plain
}

/// Keeps both ends of a long text: the cause tends to open it, and stderr closes it.
pub fn abridge(whole: &str, limit: usize) -> String {
    if whole.len() <= limit {
        return whole.into();
    }
    format!("{}\n[...]\n{}", text::head(whole, limit / 4), text::tail(whole, limit - limit / 4))
}

#[cfg(test)]
mod tests {
    use raddle_types::ExitStatus;

    use super::*;

    #[test]
    fn the_gist_is_the_last_telling_line_without_its_ids() {
        let diagnostics = "[2026-01-02 03:04:05.678]Exception from container-launch.\n\
            Container id: container_1_0001_01_000001\nExit code: 1\n\n\
            Last 4096 bytes of stderr :\n\
            java.io.IOException: cannot write /d/application_1_0001/container_1_0001_01_000001/x\n\
            \tat java.io.File.create(File.java:1)\n\n";
        assert_eq!(
            gist(FailureCause::Exited(ExitStatus(1)), diagnostics),
            "exited with status 1: java.io.IOException: cannot write /d/<application>/<container>/x"
        );
        assert_eq!(gist(FailureCause::NeverRegistered, ""), "timed out without registering");
    }
}
