//! After a restart: nodes come back, and with them the containers that kept running.

use raddle_types::{AttemptState, ContainerId, ExitStatus, NodeKey, Resource, Time};

use super::containers::{self, Ending};
use super::{lifecycle, node_states};
use crate::api::{ContainerStatus, Shape, Tags};
use crate::model::Model;
use crate::model::allocations::{Container, Stage};
use crate::model::apps::Phase;
use crate::persist::Journal;

/// The most containers that an AM may release before their nodes have reported them.
const MAX_SETTLED: usize = 1 << 20;

/// A container can slip in between a node's registration and its learning of the restart, so the
/// node is back only with its first heartbeat. From then on it refuses the last run's tokens, and
/// an AM that it has not reported will never start by itself.
pub fn on_node_back(model: &mut Model, journal: &mut Journal, key: NodeKey, now: Time) {
    for id in model.cluster[key].containers.clone().into_keys() {
        let Some(container) = model.allocations.find(id) else { continue };
        let is_launching = model.apps[id.app()].attempt_state() == Some(AttemptState::Launching);
        match (container.stage, is_launching) {
            (Stage::Delivered(_), true) => {
                model.allocations.renew(id, now);
                lifecycle::launch(model, journal, id);
            }
            (Stage::Delivered(_), false) => {
                let why = format!("Container {id} was gone when its node reported back");
                lifecycle::end_container(model, id, Ending::Exited(ExitStatus::ABORTED, why), now);
            }
            (_, true) if container.is_am => lifecycle::on_launch_result(model, id, Ok(()), now),
            _ => {}
        }
    }
    node_states::stop_awaiting(model, key);
}

/// Whether an id is that of a task which an earlier run granted, is still wanted, and is unknown.
fn awaits_adoption(model: &Model, id: ContainerId) -> bool {
    let Some(app) =
        model.apps.find(id.app()).filter(|app| id.epoch() != model.epoch && app.is_live())
    else {
        return false;
    };
    (app.run.current().id == id.attempt || app.submission.keep_containers)
        && app.run.ams().all(|am| am.container != id)
        && !app.channel.settled.contains(&id)
        && model.allocations.find(id).is_none()
}

/// Takes on the earlier runs' containers among those that a node reports. One that has exited is
/// taken on too, so that its AM hears of it.
pub fn adopt_reported(model: &mut Model, key: NodeKey, statuses: &[ContainerStatus], now: Time) {
    for ContainerStatus { id, exit, recovered } in statuses {
        let Some(recovered) = recovered.as_deref().filter(|_| awaits_adoption(model, *id)) else {
            continue;
        };
        let node = &model.cluster[key];
        // If not, the container has turned up after its room was given away.
        let has_room = node.holds_only_recovered(model.epoch)
            || model.settings.sizes.fits(recovered.size, node.free());
        let stays = exit.is_none() && has_room && node.state.holds_containers();
        let shape =
            Shape { size: if stays { recovered.size } else { Resource::ZERO }, key: recovered.key };
        let created = recovered.created.unwrap_or(now).min(now);
        let container = Container::new(shape.into(), created, key, false, Stage::Running(created));
        adopt(model, *id, container, recovered.tags.clone(), now);
        if !stays && exit.is_none() {
            containers::end_task(model, *id, Ending::NodeLost, now);
        }
    }
}

pub fn adopt(
    model: &mut Model,
    id: ContainerId,
    container: Container,
    tags: Option<Tags>,
    now: Time,
) {
    if model.apps[id.app()].phase == Phase::Pending {
        model.activate(id.app(), now);
    }
    if model.apps[id.app()].run.current().id != id.attempt {
        model.apps.channel_mut(id.app()).session.inherited.push(id);
    }
    model.add_container(id, container, tags, now);
}

/// An AM may release a container before its node is back.
pub fn release_unreported(model: &mut Model, id: ContainerId) {
    if awaits_adoption(model, id) && model.apps[id.app()].channel.settled.len() < MAX_SETTLED {
        let channel = model.apps.channel_mut(id.app());
        channel.settled.insert(id);
        channel.completions.push((None, Ending::Released.completion(id)));
    }
}
