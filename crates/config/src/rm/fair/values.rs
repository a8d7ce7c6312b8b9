//! The kinds of value in the allocation file. Each error completes "use ...".

use std::time::Duration;

use raddle_types::{ExtraResource, FairMaximum, MAX_EXTRA_RESOURCES, Ordering, Resource};

use crate::reader::parse_float;

const RESOURCES: usize = 2 + MAX_EXTRA_RESOURCES;
const AMOUNTS: &str = "both amounts, as in `4096 mb, 2 vcores` or `memory-mb=4096, vcores=2`";

pub(super) fn number(text: &str) -> Result<f64, String> {
    parse_float(text).ok_or("a number such as 0.5".into())
}

pub(super) fn count(text: &str) -> Result<usize, String> {
    text.parse().map_err(|_| "a whole number, 0 or more".into())
}

/// To Hadoop, a negative time is not set.
pub(super) fn timeout(text: &str) -> Result<Option<Duration>, String> {
    let seconds: i64 = text.parse().map_err(|_| "a whole number of seconds")?;
    Ok(u64::try_from(seconds).ok().map(Duration::from_secs))
}

pub(super) fn am_share(text: &str) -> Result<f64, String> {
    let share = number(text).ok().filter(|&share| share >= 0.0 || share == -1.0);
    Ok(share.ok_or("a number from 0 to 1, or -1 for no limit")?.min(1.0))
}

pub(super) fn switch(text: &str) -> Result<bool, String> {
    text.to_lowercase().parse().map_err(|_| "true or false".into())
}

pub(super) fn policy(text: &str) -> Result<Ordering, String> {
    let class =
        text.strip_prefix("org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.policies.");
    match &*class.unwrap_or(text).to_lowercase() {
        "fair" | "fairsharepolicy" => Ok(Ordering::Fair),
        "drf" | "dominantresourcefairnesspolicy" => Ok(Ordering::Drf),
        "fifo" | "fifopolicy" => Ok(Ordering::Fifo),
        _ => Err("fair, drf or fifo, since raddle cannot load a Java class".into()),
    }
}

/// Amounts or percentages. What the form with `=` leaves out is unlimited in a maximum, and
/// otherwise 0. As in Hadoop, the older form gives none of any other resource.
pub(super) fn resources(
    text: &str,
    is_maximum: bool,
    extras: &[ExtraResource],
) -> Result<FairMaximum, String> {
    let parsed = match text.contains('=') {
        true => by_name(text, is_maximum, extras),
        false => by_unit(&text.to_lowercase()),
    };
    parsed.ok_or_else(|| match is_maximum {
        true => format!("{AMOUNTS}, or a percentage such as 50%"),
        false => AMOUNTS.into(),
    })
}

fn by_name(text: &str, is_maximum: bool, extras: &[ExtraResource]) -> Option<FairMaximum> {
    let mut amounts = if is_maximum { Resource::UNLIMITED } else { Resource::ZERO }.amounts();
    let (mut parts, is_relative) = ([1.0; RESOURCES], text.contains('%'));
    for item in text.split(',').filter(|item| !item.trim().is_empty()) {
        let (name, value) = item.split_once('=')?;
        let at = match name.trim() {
            "memory-mb" | "memory" => 0,
            "vcores" => 1,
            name => 2 + extras.iter().position(|extra| extra.name == name)?,
        };
        if is_relative {
            parts[at] = part(value.trim().strip_suffix('%')?.trim_end())?;
        } else {
            amounts[at] = value.trim().parse().ok()?;
        }
    }
    Some(match is_relative {
        true => FairMaximum::Parts(parts),
        false => FairMaximum::Absolute(Resource::from_amounts(amounts)),
    })
}

fn by_unit(text: &str) -> Option<FairMaximum> {
    let spaced = ["%", "mb", "vcores"]
        .iter()
        .fold(text.replace(',', " "), |text, unit| text.replace(unit, &format!(" {unit} ")));
    match Vec::from_iter(spaced.split_whitespace())[..] {
        [all, "%"] => Some(FairMaximum::Parts([part(all)?; RESOURCES])),
        [memory, "%", "memory", cpu, "%", "cpu"] | [cpu, "%", "cpu", memory, "%", "memory"] => {
            let mut parts = [0.0; RESOURCES];
            (parts[0], parts[1]) = (part(memory)?, part(cpu)?);
            Some(FairMaximum::Parts(parts))
        }
        [mb, "mb", vcores, "vcores"] | [vcores, "vcores", mb, "mb"] => {
            let mut amounts = [0; RESOURCES];
            (amounts[0], amounts[1]) = (unsigned(mb)? as u64, unsigned(vcores)? as u64);
            Some(FairMaximum::Absolute(Resource::from_amounts(amounts)))
        }
        _ => None,
    }
}

fn unsigned(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

fn part(percent: &str) -> Option<f64> {
    Some(unsigned(percent)? / 100.0)
}
