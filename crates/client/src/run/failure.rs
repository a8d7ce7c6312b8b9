use std::fmt;
use std::sync::Arc;

use raddle_types::{ExitStatus, text};

use super::output::CUT_OFF;

/// One failed attempt of a task.
#[derive(Debug)]
pub struct Failure {
    pub task: u32,
    host: Arc<str>,
    pub status: ExitStatus,
    /// The node's words, where the task's own output will not have said it all.
    detail: Option<String>,
}

impl Failure {
    pub(super) fn new(task: u32, host: Arc<str>, status: ExitStatus, diagnostics: &str) -> Self {
        let first_line = diagnostics.lines().find(|line| !line.trim().is_empty());
        let usage = || diagnostics.split_once("Current usage: ")?.1.split(" physical").next();
        let detail = match status {
            ExitStatus::OVER_PHYSICAL_MEMORY => usage().or(first_line),
            ExitStatus(..0) => first_line,
            _ => diagnostics.lines().find(|line| line.starts_with(CUT_OFF)),
        };
        Self { task, host, status, detail: detail.map(|line| line.trim_end_matches('.').into()) }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task {} failed on {} with status {}", self.task, self.host, self.status)?;
        self.detail.iter().try_for_each(|detail| write!(f, ": {}", text::printable(detail)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_that_was_cut_off_is_told_from_one_that_failed_by_itself() {
        let told = |stderr: &str| {
            let diagnostics = format!("Exit code: 1\nLast 4096 bytes of stderr :\n{stderr}\n");
            Failure::new(0, "n1".into(), ExitStatus(1), &diagnostics).to_string()
        };
        assert_eq!(told("oops"), "task 0 failed on n1 with status 1");
        assert_eq!(
            told(&format!("bash: connect: Connection refused\n\n{CUT_OFF} h:9")),
            "task 0 failed on n1 with status 1: this node cannot reach `raddle run` at h:9"
        );
    }
}
