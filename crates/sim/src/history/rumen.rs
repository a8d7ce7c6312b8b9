//! Histories as Hadoop's Rumen writes them: one JSON object for each job.

use std::io::{BufReader, Read};

use raddle_types::Time;
use serde::Deserialize;

use super::{Builder, NamedRow, ReadError, values};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Job {
    #[serde(rename = "jobID")]
    id: String,
    user: Option<String>,
    map_tasks: Option<Vec<Task>>,
    reduce_tasks: Option<Vec<Task>>,
    other_tasks: Option<Vec<Task>>,
}

#[derive(Deserialize)]
struct Task {
    attempts: Option<Vec<Option<Attempt>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attempt {
    host_name: Option<String>,
    start_time: Option<i64>,
    finish_time: Option<i64>,
    result: Option<String>,
}

pub(super) fn read_sequence(text: impl Read, into: &mut Builder) -> Result<(), ReadError> {
    let mut jobs = serde_json::Deserializer::from_reader(BufReader::new(text)).into_iter();
    jobs.try_for_each(|job| add_job(job.map_err(describe)?, into))
}

pub(super) fn read_array(text: impl Read, into: &mut Builder) -> Result<(), ReadError> {
    let jobs: Vec<Job> = serde_json::from_reader(BufReader::new(text)).map_err(describe)?;
    jobs.into_iter().try_for_each(|job| add_job(job, into))
}

fn describe(error: serde_json::Error) -> ReadError {
    match error.is_io() {
        true => ReadError::Io(error.into()),
        false => ReadError::Format(format!("not a Rumen job trace: {error}")),
    }
}

fn add_job(job: Job, into: &mut Builder) -> Result<(), ReadError> {
    let tasks = [job.map_tasks, job.reduce_tasks, job.other_tasks].into_iter().flatten().flatten();
    for attempt in tasks.filter_map(|task| task.attempts).flatten().flatten() {
        // Rumen writes null or -1 for an attempt that was never placed or never ended.
        let (Some(host), Some(end @ 1..), Some(result)) =
            (attempt.host_name, attempt.finish_time, attempt.result)
        else {
            continue;
        };
        let status = values::status(&result).map_err(|cause| {
            let (job, result) = (values::quoted(&job.id), values::quoted(&result));
            ReadError::Format(format!("job {job}: result {result} {cause}"))
        })?;
        // A host is written with or without its rack, and old traces escape the dots.
        let host = host.rsplit('/').next().unwrap_or_default().replace('\\', "");
        if !host.is_empty() {
            into.add(NamedRow {
                end: Time(end),
                start: attempt.start_time.map(Time),
                host: &host,
                job: &job.id,
                user: job.user.as_deref().unwrap_or("unknown"),
                app_type: "",
                status,
            });
        }
    }
    Ok(())
}
