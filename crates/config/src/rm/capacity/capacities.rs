//! A queue's capacity and maximum capacity in each partition, and whether siblings' add up.

use std::collections::BTreeSet;
use std::mem::discriminant;

use raddle_types::{ExtraResource, Resource, convert_units, text};
use raddle_types::{Guarantee, MaxCapacity, QueueSettings, Share};

use super::keys::{Keys, key};
use super::queue::am_share;
use crate::Reader;
use crate::reader::parse_float;

/// How far from 100% Hadoop lets a sum be.
const TOLERANCE: f64 = 0.0005 + 1e-9;

pub(super) fn for_label(label: &str, name: &str) -> String {
    match label {
        "" => name.into(),
        _ => format!("accessible-node-labels.{label}.{name}"),
    }
}

pub(super) fn read(
    reader: &mut Reader<'_>,
    keys: &Keys<'_>,
    queue: &mut QueueSettings,
    extras: &[ExtraResource],
) {
    let rests = keys.after("accessible-node-labels.").into_iter();
    let labels: BTreeSet<_> = rests.filter_map(|rest| Some(rest.split_once('.')?.0)).collect();
    for label in labels.into_iter().chain([""]) {
        let [capacity, maximum, am_percent] =
            ["capacity", "maximum-capacity", "maximum-am-resource-percent"]
                .map(|name| keys.of(&for_label(label, name)));
        let (guarantee, max_capacity) =
            (guarantee(reader, &capacity, extras), max_capacity(reader, &maximum, extras));
        let default = Share::default();
        let own = Share {
            guarantee: guarantee.unwrap_or(default.guarantee),
            maximum: max_capacity.unwrap_or(default.maximum),
            am_share: if label.is_empty() { None } else { am_share(reader, &am_percent) },
        };
        match (own.guarantee, own.maximum) {
            _ if queue.parent_path().is_none() => {
                // It is the whole of every partition, whatever it says.
                for (key, is_whole) in [
                    (
                        &capacity,
                        guarantee.is_none_or(|it| {
                            matches!(it, Guarantee::Part(1.0) | Guarantee::Weight(_))
                        }),
                    ),
                    (&maximum, own.maximum == default.maximum),
                ] {
                    if !is_whole {
                        reader.warn(
                            key,
                            "has no effect, since the root is always the whole cluster; remove it",
                        );
                    }
                }
                continue;
            }
            _ if !queue.may_use(label) && guarantee.is_some_and(|it| it != default.guarantee) => {
                let access = keys.of("accessible-node-labels");
                reader.warn(
                    &capacity,
                    format!("is of no use to a queue that may not use {label}; add it to {access}"),
                );
            }
            (Guarantee::Absolute(least), MaxCapacity::Absolute(most)) if !least.fits_in(most) => {
                reader.error(
                    &maximum,
                    format!("is below the queue's capacity; raise it, or lower {capacity}"),
                );
            }
            (Guarantee::Part(least), MaxCapacity::Part(most))
                if least > most && queue.parent_path() == Some("root") =>
            {
                reader.warn(
                    &maximum,
                    format!("keeps the queue below its capacity; raise it, or lower {capacity}"),
                );
            }
            _ => {}
        }
        queue.shares.insert(label.into(), own);
    }
}

/// An only child needs no capacity.
pub(super) fn give_all_if_unset(
    reader: &mut Reader<'_>,
    queue: &mut QueueSettings,
    as_weight: bool,
) {
    if reader.string(&key(&queue.path, "capacity")).is_none() {
        queue.shares.entry(String::new()).or_default().guarantee =
            if as_weight { Guarantee::Weight(1.0) } else { Guarantee::Part(1.0) };
    }
}

fn percentage(text: &str) -> Option<f64> {
    parse_float(text)
        .filter(|percent| (0.0..=100.0).contains(percent))
        .map(|percent| percent / 100.0)
}

fn guarantee(reader: &mut Reader<'_>, key: &str, extras: &[ExtraResource]) -> Option<Guarantee> {
    let text = reader.string(key)?;
    if text.starts_with('[') {
        return amounts(reader, key, &text, Resource::ZERO, extras).map(Guarantee::Absolute);
    }
    let wanted = "a percentage from 0 to 100 with no % sign, a weight such as 2w, or [memory=10240,vcores=8]";
    reader.parsed(key, wanted, |text| match text.strip_suffix('w') {
        Some(weight) => parse_float(weight)
            .filter(|weight| (0.0..=10_000.0).contains(weight))
            .map(Guarantee::Weight),
        None => percentage(text).map(Guarantee::Part),
    })
}

fn max_capacity(
    reader: &mut Reader<'_>,
    key: &str,
    extras: &[ExtraResource],
) -> Option<MaxCapacity> {
    let text = reader.string(key)?;
    if text.starts_with('[') {
        return amounts(reader, key, &text, Resource::UNLIMITED, extras).map(MaxCapacity::Absolute);
    }
    let wanted =
        "a percentage from 0 to 100 with no % sign, -1 for no limit, or [memory=10240,vcores=8]";
    reader
        .parsed(key, wanted, |text| {
            if parse_float(text) == Some(-1.0) { Some(1.0) } else { percentage(text) }
        })
        .map(MaxCapacity::Part)
}

/// `memory=10Gi,vcores=8`, with or without brackets. What it leaves out is as in `rest`.
pub(super) fn amounts(
    reader: &mut Reader<'_>,
    key: &str,
    text: &str,
    rest: Resource,
    extras: &[ExtraResource],
) -> Option<Resource> {
    let mut amounts = rest.amounts();
    let list = text.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(text);
    for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
        let (name, value) =
            item.split_once('=').map_or((item, ""), |(name, value)| (name.trim(), value.trim()));
        let digits = value.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let slot = match name {
            "memory" | "memory-mb" => Some((0, "Mi")),
            "vcores" => Some((1, "")),
            _ => extras
                .iter()
                .zip(2..)
                .find(|(extra, _)| extra.name == name)
                .map(|(extra, at)| (at, &*extra.unit)),
        };
        let own_unit = slot.map_or("", |(_, unit)| unit);
        let unit = Some(&value[digits.len()..]).filter(|unit| !unit.is_empty()).unwrap_or(own_unit);
        match (digits.trim().parse().ok().and_then(|amount| convert_units(amount, unit, own_unit)), slot) {
            (Some(amount), Some((at, _))) => amounts[at] = amount,
            (Some(_), None) => reader.warn(key, format!("{name} is not a resource type, so it limits nothing; declare it in yarn.resource-types")),
            (None, _) => {
                let item = text::head(item, 100);
                reader.error(key, format!("{item:?} is not valid; write whole amounts such as [memory=10Gi,vcores=8]"));
                return None;
            }
        }
    }
    Some(Resource::from_amounts(amounts))
}

pub(super) fn check_sums(
    reader: &mut Reader<'_>,
    parent: &QueueSettings,
    children: &[&QueueSettings],
) {
    let labels: BTreeSet<&str> =
        children.iter().flat_map(|child| child.shares.keys()).map(String::as_str).collect();
    let zero_is_allowed = reader.bool(&key(&parent.path, "allow-zero-capacity-sum"), false);
    for label in labels {
        // Hadoop checks only the partitions that the parent's own keys name, and all for the root.
        if parent.parent_path().is_some() && !parent.shares.contains_key(label) {
            continue;
        }
        let keys: Vec<_> =
            children.iter().map(|child| key(&child.path, &for_label(label, "capacity"))).collect();
        // A bad value has been reported, and the sum would only repeat it.
        if keys.iter().any(|key| reader.has_error_at(key)) {
            continue;
        }
        let blamed = keys.iter().rfind(|key| reader.string(key).is_some()).cloned();
        let guarantees = children.iter().map(|child| child.share(label).guarantee);
        let given: Vec<_> =
            guarantees.filter(|&guarantee| guarantee != Guarantee::Part(0.0)).collect();
        let own = parent.share(label).guarantee;
        let may_be_zero =
            zero_is_allowed || matches!(own, Guarantee::Part(0.0) | Guarantee::Weight(_));
        let (mut parts, mut absolutes) = (0.0, Resource::ZERO);
        for guarantee in &given {
            match *guarantee {
                Guarantee::Part(part) => parts += part,
                Guarantee::Absolute(amount) => absolutes += amount,
                Guarantee::Weight(_) => {}
            }
        }
        let whose = match label {
            "" => format!("the children of {}", parent.path),
            _ => format!("the children of {} in partition {label}", parent.path),
        };
        let fault = match (given.first(), own) {
            (Some(first), _)
                if given.iter().any(|other| discriminant(other) != discriminant(first)) =>
            {
                format!(
                    "{whose} mix percentages, weights and absolute amounts; use one kind for all of them"
                )
            }
            (Some(Guarantee::Absolute(_)), Guarantee::Absolute(all)) if !absolutes.fits_in(all) => {
                format!(
                    "{whose} are given {absolutes}, more than its own {all}; lower theirs, or raise its"
                )
            }
            (None, _) if may_be_zero => continue,
            (None | Some(Guarantee::Part(_)), _) if (parts - 1.0).abs() > TOLERANCE => {
                let percent = |part: f64| (part * 1e6).round() / 1e4;
                let each = children.iter().map(|child| match child.share(label).guarantee {
                    Guarantee::Part(part) => format!("{} {}", child.name(), percent(part)),
                    _ => child.name().into(),
                });
                format!(
                    "the capacities of {whose} sum to {} ({}); make them sum to 100",
                    percent(parts),
                    text::some_of(each, 20)
                )
            }
            _ => continue,
        };
        reader.error(&blamed.unwrap_or(key(&parent.path, "queues")), fault);
    }
}
