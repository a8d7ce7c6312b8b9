//! The kinds of resource, and the sizes that a container may have.

use raddle_types::{ExtraResource, MAX_EXTRA_RESOURCES, Resource, Sizes, convert_units};

use crate::Reader;

const MOST: u32 = i32::MAX as u32;

pub(super) fn extra_resources(reader: &mut Reader<'_>) -> Vec<ExtraResource> {
    const KEY: &str = "yarn.resource-types";
    let mut names = reader.list(KEY).unwrap_or_default();
    names.retain(|name| !["memory", "memory-mb", "vcores"].contains(&&**name));
    names.sort();
    names.dedup();
    if names.len() > MAX_EXTRA_RESOURCES {
        reader.error(
            KEY,
            format!(
                "raddle schedules at most {MAX_EXTRA_RESOURCES} extra resource types; list fewer"
            ),
        );
        names.truncate(MAX_EXTRA_RESOURCES);
    }
    let with_unit = |name: String| {
        let known = |unit: &str| convert_units(1, unit, unit).map(|_| unit.to_owned());
        let unit = reader.parsed(
            &format!("{KEY}.{name}.units"),
            "a unit such as k, M, G, Ki, Mi or Gi",
            known,
        );
        ExtraResource { name, unit: unit.unwrap_or_default() }
    };
    names.into_iter().map(with_unit).collect()
}

/// The newer and the older key for the `minimum`, `maximum` or `increment`, in `mb` or `vcores`.
fn size_keys(bound: &str, unit: &str) -> [String; 2] {
    let resource = if unit == "mb" { "memory-mb" } else { unit };
    [
        format!("yarn.resource-types.{resource}.{bound}-allocation"),
        format!("yarn.scheduler.{bound}-allocation-{unit}"),
    ]
}

pub(super) fn read(
    reader: &mut Reader<'_>,
    default: Sizes,
    extras: &[ExtraResource],
    is_fair: bool,
) -> Sizes {
    let mut bound = |name: &str, default: Resource| {
        let mut amount = |unit: &str| {
            // The Fair Scheduler allows a minimum of 0, since it rounds up to the increment.
            let least = u32::from(!(is_fair && name == "minimum"));
            let [newer, older] = size_keys(name, unit).map(|key| reader.int_in(&key, least..=MOST));
            Some(newer.or(older)?.max(1))
        };
        let memory_mb = amount("mb").map_or(default.memory_mb, u64::from);
        Resource { memory_mb, vcores: amount("vcores").unwrap_or(default.vcores), ..default }
    };
    let (minimum, mut maximum) =
        (bound("minimum", default.minimum), bound("maximum", default.maximum));
    let increment = is_fair.then(|| bound("increment", default.minimum));
    for (ExtraResource { name, .. }, most) in extras.iter().zip(&mut maximum.extra) {
        *most = reader
            .int_in(&format!("yarn.resource-types.{name}.maximum-allocation"), 0..=u64::MAX)
            .unwrap_or(*most);
    }
    if !minimum.fits_in(maximum) {
        let unit = if minimum.memory_mb > maximum.memory_mb { "mb" } else { "vcores" };
        let [least, most] = ["minimum", "maximum"].map(|name| {
            let [newer, older] = size_keys(name, unit);
            if reader.string(&newer).is_some() { newer } else { older }
        });
        let message = format!(
            "the smallest container ({minimum}) is larger than the largest ({maximum}); lower \
             this, or raise {most}"
        );
        reader.error(&least, message);
    }
    Sizes { minimum, maximum, increment, count_vcores: is_fair || counts_vcores(reader, extras) }
}

fn counts_vcores(reader: &mut Reader<'_>, extras: &[ExtraResource]) -> bool {
    let count_vcores = reader.parsed(
        "yarn.scheduler.capacity.resource-calculator",
        "Hadoop's DefaultResourceCalculator or DominantResourceCalculator, by its full name",
        |class| match class.strip_prefix("org.apache.hadoop.yarn.util.resource.")? {
            "DefaultResourceCalculator" => Some(false),
            "DominantResourceCalculator" => Some(true),
            _ => None,
        },
    );
    let count_vcores = count_vcores.unwrap_or(false);
    if !extras.is_empty() && !count_vcores {
        let message = "only memory is counted, so these would not be; set \
                       yarn.scheduler.capacity.resource-calculator to DominantResourceCalculator";
        reader.error("yarn.resource-types", message);
    }
    count_vcores
}
