//! Files that Hadoop reads and raddle does not, and files that Hadoop starts without.

use std::path::Path;

use raddle_types::text::some_of;

use crate::rm::fair;
use crate::{Configuration, Origin, Problem, Reader};

/// Keys that name a file, and what follows when it is missing. An include file is not among them,
/// because without it any host could join.
const OPTIONAL: [(&str, &str); 2] = [
    ("yarn.resourcemanager.nodes.exclude-path", "no node is excluded"),
    ("net.topology.table.file.name", "every node is in /default-rack"),
];

pub(super) fn report(reader: &mut Reader<'_>, is_fair: bool) {
    // `refreshNodes` does not come here, so it still fails, and lets no excluded node back in.
    for (key, consequence) in OPTIONAL {
        let Some(path) = reader.string(key) else { continue };
        if Path::new(&path).try_exists().is_ok_and(|exists| !exists) {
            let cause = format!("{path} does not exist, so {consequence}, as in Hadoop");
            reader.excuse(key, format!("{cause}; create the file, or correct the path"));
        }
    }

    // Hadoop takes nodes' sizes from the site files as well as from their own file.
    let configuration = reader.configuration();
    report_node_sizes(reader, configuration);
    if let Some(path) = configuration.file("dynamic-resources.xml") {
        let mut sizes = Configuration::default();
        match sizes.add_file(&path) {
            Ok(()) => report_node_sizes(reader, &sizes),
            Err(fault) => reader.report(Problem::warning(fault.origin, "", fault.message)),
        }
    }

    if let Some(path) = configuration.file(fair::FILE).filter(|_| !is_fair)
        && configuration.keys("yarn.scheduler.capacity.root.").next().is_none()
    {
        let message = format!(
            "is not read, in Hadoop either, so the only queue is root.default; set {} to {}",
            fair::SCHEDULER_KEY,
            fair::CLASS
        );
        reader.report(Problem::warning(Origin::file(&path, None), "", message));
    }
}

fn report_node_sizes(reader: &mut Reader<'_>, sizes: &Configuration) {
    const KEY: &str = "yarn.resource.dynamic.nodes";
    let nodes = Reader::new(sizes).list(KEY).unwrap_or_default();
    if !nodes.is_empty() {
        let message = format!(
            "raddle does not apply dynamic-resources.xml, so each node has the size that it \
             reports, which may overload or underuse {}; set yarn.nodemanager.resource.memory-mb \
             and .cpu-vcores on the nodes",
            some_of(nodes.iter(), 5)
        );
        reader.report(Problem::warning(sizes.origin(KEY), KEY, message));
    }
}
