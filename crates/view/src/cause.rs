//! Finds the one line of a failure's output that says what went wrong.

/// Lines that NodeManagers wrap around every failure, stack frames, and our own verdicts.
const BOILERPLATE: [&str; 17] = [
    "Exception from container-launch",
    "Container id:",
    "Exit code:",
    "Container exited with a non-zero exit code",
    "Error file",
    "Last ",
    "Failing this attempt",
    "at ",
    "... ",
    "File \"",
    "Traceback ",
    "N/A",
    "SLF4J",
    "The fault follows the application",
    "The evidence does not say",
    "It had containers on",
    "Containers were failing all over",
];
/// Exceptions that only say that something else went wrong.
const WRAPPERS: [&str; 6] = [
    "SparkException",
    "SparkUserAppException",
    "PythonException",
    "Py4JJavaError",
    "ExecutionException",
    "InvocationTargetException",
];

/// With this, Spark introduces the output of a Python that would not start.
const WORKER_SAID: &str = "Error from python worker:";

/// How much a line tells of a failure.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Telling {
    Warning,
    Plain,
    Error,
    Exception,
}

/// The last of the most telling lines. `None` if there is only routine logging.
pub fn telling_line(output: &str) -> Option<&str> {
    most_telling(output).map(|(_, line)| line)
}

/// The same, but only if it is the root of a failure, and not a report that something else failed.
pub fn root_cause(output: &str) -> Option<&str> {
    most_telling(output).filter(|(telling, _)| *telling == Telling::Exception).map(|(_, line)| line)
}

fn most_telling(output: &str) -> Option<(Telling, &str)> {
    let lines = output.lines().map(|line| without_timestamp(line.trim()).trim());
    let with_previous = lines.clone().zip(std::iter::once("").chain(lines));
    let rated = with_previous.filter_map(|(line, previous)| {
        let (telling, message) = rate(line)?;
        Some((if previous.ends_with(WORKER_SAID) { Telling::Exception } else { telling }, message))
    });
    let (telling, last) = rated.clone().max_by_key(|&(telling, _)| telling)?;
    // An exception that adds to the message of its cause says more, as in `Cannot run program`.
    let message = last.split_once(": ").map_or(last, |(_, message)| message);
    let fuller = rated.filter(|&(rate, line)| {
        rate == Telling::Exception && line.len() > last.len() && line.ends_with(message)
    });
    Some((telling, fuller.last().map_or(last, |(_, line)| line)))
}

/// The line comes back without the date and level of a log line.
fn rate(line: &str) -> Option<(Telling, &str)> {
    if line.is_empty() || BOILERPLATE.iter().any(|start| line.starts_with(start)) {
        return None;
    }
    // The level follows a date and a time, at most.
    let level = line
        .split(' ')
        .take(3)
        .find(|word| ["INFO", "DEBUG", "WARN", "ERROR", "FATAL"].contains(word));
    let message =
        level.and_then(|level| line.split_once(level)).map_or(line, |(_, rest)| rest.trim_start());
    let message = message.trim_start_matches("Caused by: ");
    let telling = match level {
        Some("INFO" | "DEBUG") => return None,
        Some("WARN") => Telling::Warning,
        Some(_) => Telling::Error,
        None => match exception_in(message) {
            Some(name) if WRAPPERS.iter().any(|wrapper| name.ends_with(wrapper)) => Telling::Error,
            Some(_) => Telling::Exception,
            None => Telling::Plain,
        },
    };
    Some((telling, message))
}

/// The class in a line such as `java.io.IOException: ...` or `ModuleNotFoundError: ...`.
fn exception_in(line: &str) -> Option<&str> {
    let name = line.split_once(": ").map_or(line, |(name, _)| name).rsplit(' ').next()?;
    (name.ends_with("Exception") || name.ends_with("Error")).then_some(name)
}

fn without_timestamp(line: &str) -> &str {
    let stamped =
        line.strip_prefix('[').filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    stamped.and_then(|rest| rest.split_once(']')).map_or(line, |(_, rest)| rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHUTDOWN: &str = "26/01/02 03:04:06 INFO ShutdownHookManager: Shutdown hook called\n";

    #[test]
    fn the_root_exception_beats_its_wrappers_and_the_logging_after_it() {
        let output = "26/01/02 03:04:05 WARN TaskSetManager: Lost task 0.3 (n3 executor 1)\n\
            Traceback (most recent call last):\n  File \"job.py\", line 1, in <module>\n\
            ModuleNotFoundError: No module named 'numpy'\n\
            \tat org.apache.spark.Task.run(Task.scala:1)\n\
            26/01/02 03:04:05 ERROR ApplicationMaster: User application exited with status 1\n\
            Caused by: org.apache.spark.SparkUserAppException: User application exited with 1\n";
        let cause = "ModuleNotFoundError: No module named 'numpy'";
        assert_eq!(telling_line(&format!("{output}{SHUTDOWN}")), Some(cause));
    }

    #[test]
    fn what_a_python_that_would_not_start_said_is_a_root_cause() {
        let output = "org.apache.spark.SparkException: \nError from python worker:\n  python3: not found\n\
            PYTHONPATH was:\n  /a.zip\norg.apache.spark.SparkException: EOFException occurred\n";
        assert_eq!(root_cause(output), Some("python3: not found"));
        assert_eq!(
            root_cause("ERROR ApplicationMaster: User application exited with status 1"),
            None
        );
    }

    #[test]
    fn an_exception_that_quotes_its_cause_beats_it() {
        let fuller = "java.io.IOException: Cannot run program \"python3\": error=2, No such file";
        let output = format!("{fuller}\nCaused by: java.io.IOException: error=2, No such file\n");
        assert_eq!(root_cause(&output), Some(fuller));
    }

    #[test]
    fn routine_logging_is_no_cause() {
        assert_eq!(telling_line(SHUTDOWN), None);
        let output =
            format!("2026-01-02 03:04:05,678 ERROR [main] Driver: no such table\n{SHUTDOWN}");
        assert_eq!(telling_line(&output), Some("[main] Driver: no such table"));
        assert_eq!(
            telling_line("starting\nbash: java: not found\n"),
            Some("bash: java: not found")
        );
    }
}
