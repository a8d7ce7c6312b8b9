//! The queues of the allocation file, and the templates of those that it does not declare.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use raddle_types::text::head;
use raddle_types::{
    Acl, Creation, CreationKind, ExtraResource, FairMaximum, FairQueue, Ordering, QueueSettings,
    Resource, Template,
};

use super::element::{Element, Section, Set};
use super::{key, values};
use crate::Reader;

const QUEUE: [&str; 2] = ["queue", "pool"];
/// Hadoop has no limit, but a path of any length would make a queue for each of its names.
const LEVELS_CREATED: usize = 5;
const EXPIRY: Duration = Duration::from_secs(10);
const NO_RESERVATIONS: &str = "raddle has no reservation system, so calls to reserve resources are \
                               refused; give those jobs a queue with minResources";

// The Capacity Scheduler's names for the settings that messages name.
const MAXIMUM: &str = "maximum-capacity";
const LARGEST: &str = "maximum-allocation";
const RUNNING: &str = "max-parallel-apps";
const AM_SHARE: &str = "maximum-am-resource-percent";
const SUBMITTERS: &str = "acl_submit_applications";
const PROTECTED: &str = "disable_preemption";
const TIMEOUT: &str = "preemption-timeout";

pub(super) struct Walk<'a, 'b> {
    reader: &'a mut Reader<'b>,
    extras: &'a [ExtraResource],
    /// With the defaults of the file's top level.
    for_all: QueueSettings,
    pub(super) queues: Vec<QueueSettings>,
}

/// Takes a value if the file sets it, and notes where.
fn take<T>(set: Option<Set<'_, T>>, queue: &mut QueueSettings, setting: &'static str) -> Option<T> {
    let Set { value, name, .. } = set?;
    Arc::make_mut(&mut queue.setting_names).insert(setting, name);
    Some(value)
}

fn fair(queue: &mut QueueSettings) -> &mut FairQueue {
    queue.fair.get_or_insert_default()
}

impl<'a, 'b> Walk<'a, 'b> {
    pub(super) fn new(
        reader: &'a mut Reader<'b>,
        extras: &'a [ExtraResource],
        top: &mut Section<'_>,
    ) -> Self {
        let names = [
            (MAXIMUM, "the queue's maxResources"),
            (AM_SHARE, "queueMaxAMShareDefault"),
            (SUBMITTERS, "aclSubmitApps"),
            (TIMEOUT, "defaultFairSharePreemptionTimeout"),
        ];
        let mut queue = QueueSettings {
            ordering: Ordering::Fair,
            user_limit_factor: None,
            max_apps: Some(usize::MAX),
            am_share: 0.5,
            setting_names: Arc::new(names.map(|(setting, name)| (setting, name.into())).into()),
            ..QueueSettings::new("")
        };
        let maximum = top
            .value(reader, &["queueMaxResourcesDefault"], |it| values::resources(it, true, extras));
        fair(&mut queue).maximum =
            take(maximum, &mut queue, MAXIMUM).unwrap_or(FairQueue::default().maximum);
        let running = top.value(reader, &["queueMaxAppsDefault"], values::count);
        queue.max_parallel_apps = take(running, &mut queue, RUNNING).unwrap_or(usize::MAX);
        let am_share = top.value(reader, &["queueMaxAMShareDefault"], values::am_share);
        queue.am_share = take(am_share, &mut queue, AM_SHARE).unwrap_or(queue.am_share);
        let policy = top.value(
            reader,
            &["defaultQueueSchedulingPolicy", "defaultQueueSchedulingMode"],
            |it| {
                values::policy(it)
                    .ok()
                    .filter(|&it| it != Ordering::Fifo)
                    .ok_or("fair or drf".into())
            },
        );
        queue.ordering = policy.map_or(queue.ordering, |it| it.value);
        let names: [&[_]; 3] = [
            &["defaultMinSharePreemptionTimeout"],
            &["defaultFairSharePreemptionTimeout", "fairSharePreemptionTimeout"],
            &["defaultFairSharePreemptionThreshold"],
        ];
        read_timeouts(reader, top, names, &mut queue);
        fair(&mut queue).ams_are_preemptable = reader.bool(&key("am.preemption"), true);
        for element in top.all(&["reservation-agent", "reservation-planner", "reservation-policy"])
        {
            top.warn(reader, element, NO_RESERVATIONS);
        }
        Self { reader, extras, for_all: queue, queues: Vec::new() }
    }

    /// The file may leave the root out, and list its children at the top level.
    pub(super) fn visit_root(&mut self, top: &mut Section<'_>) {
        let is_root =
            |it: &&Element| it.attribute("name").is_some_and(|it| it.eq_ignore_ascii_case("root"));
        let (roots, others): (Vec<_>, Vec<_>) = top.all(&QUEUE).into_iter().partition(is_root);
        if let (Some(root), Some(other)) = (roots.first(), others.first()) {
            let message =
                format!("is beside the root, at {}; move it inside the root", root.place());
            top.error(self.reader, other, message);
        }
        self.visit("root", None, &roots, others);
    }

    fn visit<'e>(
        &mut self,
        path: &str,
        parent: Option<usize>,
        elements: &[&'e Element],
        mut children: Vec<&'e Element>,
    ) {
        let mut section = Section::new(path, elements);
        children.extend(section.all(&QUEUE));
        let reservations = section.all(&["reservation"]);
        let is_parent = parent.is_none()
            || !(children.is_empty() && reservations.is_empty())
            || elements.iter().any(|it| it.attribute("type") == Some("parent"));
        for element in reservations {
            section.warn(self.reader, element, NO_RESERVATIONS);
        }
        section.all(&["aclAdministerReservations", "aclListReservations", "aclSubmitReservations"]);

        let mut queue =
            inheriting(self.reader, &self.for_all, path, parent.map(|at| &self.queues[at]));
        self.read_amounts(&mut section, &mut queue);
        self.read_order(&mut section, &mut queue, parent, is_parent);
        self.read_limits(&mut section, &mut queue, is_parent);
        let for_children = section.value(self.reader, &["maxChildResources"], |it| {
            values::resources(it, true, self.extras)
        });
        if is_parent {
            queue.creation = Some(self.creation(&queue, for_children, LEVELS_CREATED));
        } else if let Some(set) = for_children {
            section.warn(
                self.reader,
                set.element,
                "has no effect on a leaf; give the queue type=\"parent\"",
            );
        }
        section.report_unknown(self.reader);
        let at = self.queues.len();
        self.queues.push(queue);

        let (mut names, mut by_name) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for child in children {
            let name = child.attribute("name").unwrap_or_default().trim();
            if name.is_empty() || name.contains(|c: char| c == '.' || c.is_control()) {
                let message = format!(
                    "{:?} is not a queue name; give it one with no dot, and put a child inside its parent",
                    head(name, 200)
                );
                section.error(self.reader, child, message);
                continue;
            }
            names.extend((!by_name.contains_key(name)).then_some(name));
            by_name.entry(name).or_default().push(child);
        }
        for name in names {
            self.visit(&format!("{path}.{name}"), Some(at), &by_name[name], Vec::new());
        }
    }

    fn read_amounts(&mut self, section: &mut Section<'_>, queue: &mut QueueSettings) {
        let (reader, extras) = (&mut *self.reader, self.extras);
        if let Some(weight) = section.value(reader, &["weight"], values::number) {
            if weight.value < 0.0 {
                section.warn(reader, weight.element, "is read as 0; use 0 or more");
            }
            fair(queue).weight = weight.value.max(0.0);
        }
        let mut absolute = |name, is_maximum| {
            let Set { value, name, element } =
                section.value(reader, &[name], |it| values::resources(it, is_maximum, extras))?;
            let FairMaximum::Absolute(value) = value else {
                section.warn(
                    reader,
                    element,
                    "has no effect as a percentage, in Hadoop either; use amounts",
                );
                return None;
            };
            Some(Set { value, name, element })
        };
        let (minimum, largest) =
            (absolute("minResources", false), absolute("maxContainerAllocation", true));
        queue.max_container = take(largest, queue, LARGEST).unwrap_or(queue.max_container);
        let maximum =
            section.value(reader, &["maxResources"], |it| values::resources(it, true, extras));
        fair(queue).maximum = take(maximum, queue, MAXIMUM).unwrap_or(fair(queue).maximum);
        fair(queue).minimum = minimum.as_ref().map_or(Resource::ZERO, |it| it.value);
        if let (Some(minimum), FairMaximum::Absolute(most)) = (minimum, fair(queue).maximum)
            && !minimum.value.fits_in(most)
        {
            let message = format!(
                "is above the maximum, which is raised to it; lower it, or raise {}",
                queue.name_of(MAXIMUM)
            );
            section.warn(reader, minimum.element, message);
        }
    }

    fn read_order(
        &mut self,
        section: &mut Section<'_>,
        queue: &mut QueueSettings,
        parent: Option<usize>,
        is_parent: bool,
    ) {
        let names = ["schedulingPolicy", "schedulingMode"];
        let Some(Set { value, element, .. }) = section.value(self.reader, &names, values::policy)
        else {
            return;
        };
        match value {
            Ordering::Fifo if is_parent => {
                section.error(self.reader, element, "fifo is only for a leaf; use fair or drf")
            }
            Ordering::Drf
                if parent.is_some_and(|at| self.queues[at].ordering == Ordering::Fair) =>
            {
                let message = "is read as fair, since drf cannot be below fair, in Hadoop either; give every queue above it drf too";
                section.warn(self.reader, element, message);
            }
            _ => queue.ordering = value,
        }
    }

    fn read_limits(
        &mut self,
        section: &mut Section<'_>,
        queue: &mut QueueSettings,
        is_parent: bool,
    ) {
        let reader = &mut *self.reader;
        let running = section.value(reader, &["maxRunningApps"], values::count);
        queue.max_parallel_apps = take(running, queue, RUNNING).unwrap_or(queue.max_parallel_apps);
        let am_share = section.value(reader, &["maxAMShare"], values::am_share);
        if let Some(set) = am_share.as_ref().filter(|_| is_parent) {
            let message = "has no effect on a parent queue, in Hadoop either; set it on the leaves, or set queueMaxAMShareDefault";
            section.warn(reader, set.element, message);
        }
        queue.am_share = take(am_share, queue, AM_SHARE).unwrap_or(queue.am_share);
        let allowed = section.value(reader, &["allowPreemptionFrom"], values::switch);
        queue.preemptable &= take(allowed.filter(|it| !it.value), queue, PROTECTED).is_none();
        let names: [&[_]; 3] = [
            &["minSharePreemptionTimeout"],
            &["fairSharePreemptionTimeout"],
            &["fairSharePreemptionThreshold"],
        ];
        read_timeouts(reader, section, names, queue);

        let mut acl = |name| {
            let set = section.value(reader, &[name], |_| Ok(()))?;
            if set.element.text.trim().contains('\n') || set.element.text.starts_with('\n') {
                let message = "holds a line break, but its first space parts users from groups, in Hadoop too; write it on one line";
                section.warn(reader, set.element, message);
            }
            Some(Set { value: Acl::parse(&set.element.text), name: set.name, element: set.element })
        };
        let (submitters, admins) = (acl("aclSubmitApps"), acl("aclAdministerApps"));
        queue.submitters = take(submitters, queue, SUBMITTERS).unwrap_or(queue.submitters.clone());
        queue.admins = admins.map_or(queue.admins.clone(), |it| it.value);
    }

    fn creation(
        &mut self,
        parent: &QueueSettings,
        maximum: Option<Set<'_, FairMaximum>>,
        levels: usize,
    ) -> Arc<Creation> {
        let mut leaf =
            inheriting(self.reader, &self.for_all, &format!("{}.*", parent.path), Some(parent));
        (leaf.created, leaf.expiry) = (Some(CreationKind::Flexible), Some(EXPIRY));
        fair(&mut leaf).maximum =
            take(maximum, &mut leaf, MAXIMUM).unwrap_or(fair(&mut leaf).maximum);
        let below = (levels > 1).then(|| self.creation(&leaf, None, levels - 1));
        let parent =
            below.map(|creation| QueueSettings { creation: Some(creation), ..leaf.clone() });
        Arc::new(Creation {
            kind: CreationKind::Flexible,
            most_children: usize::MAX,
            for_any: Template { leaf, parent },
            for_named: BTreeMap::new(),
        })
    }
}

/// A queue that sets nothing.
fn inheriting(
    reader: &mut Reader<'_>,
    for_all: &QueueSettings,
    path: &str,
    parent: Option<&QueueSettings>,
) -> QueueSettings {
    let QueueSettings { path, submitters, admins, .. } = QueueSettings::new(path);
    let mut queue = QueueSettings { path, submitters, admins, ..for_all.clone() };
    if let Some((parent, above)) = parent.and_then(|parent| Some((parent, parent.fair?))) {
        let FairQueue { weight, minimum, maximum, ams_are_preemptable, .. } = *fair(&mut queue);
        queue.fair = Some(FairQueue { weight, minimum, maximum, ams_are_preemptable, ..above });
        (queue.max_container, queue.preemptable) = (parent.max_container, parent.preemptable);
        if parent.ordering == Ordering::Fair {
            queue.ordering = Ordering::Fair;
        }
        for setting in [LARGEST, PROTECTED, TIMEOUT] {
            if let Some(name) = parent
                .setting_names
                .get(setting)
                .filter(|&it| Some(it) != queue.setting_names.get(setting))
            {
                Arc::make_mut(&mut queue.setting_names).insert(setting, name.clone());
            }
        }
    }
    let key = key(&format!("am.preemption.{}", queue.path));
    fair(&mut queue).ams_are_preemptable &= reader.bool(&key, true);
    queue
}

/// `names` are for the minimum's timeout, the fair share's, and the threshold.
fn read_timeouts(
    reader: &mut Reader<'_>,
    section: &mut Section<'_>,
    names: [&[&'static str]; 3],
    queue: &mut QueueSettings,
) {
    let [minimum, share] = [names[0], names[1]]
        .map(|names| take(section.value(reader, names, values::timeout), queue, TIMEOUT).flatten());
    let fair = fair(queue);
    fair.min_share_timeout = minimum.or(fair.min_share_timeout);
    fair.fair_share_timeout = share.or(fair.fair_share_timeout);
    fair.threshold = section
        .value(reader, names[2], values::number)
        .map_or(fair.threshold, |it| it.value.clamp(0.0, 1.0));
}
