//! While an ask holds out for its hosts, its application's lower priorities must not take the room
//! that it may yet settle for. Hadoop's `RegularContainerAllocator` skips the application likewise.

use super::asks::AskKey;
use super::lines::Spot;
use super::search::Wait;
use crate::Core;
use crate::app::Work;
use crate::keys::PartitionKey;

impl Work {
    /// The highest priority, so the least number, that holds out in a partition.
    fn first_holding_out(&self, partition: PartitionKey) -> Option<i32> {
        let least = AskKey { priority: i32::MIN, request_id: i64::MIN };
        let &(found, key) = self.holding_out.range((partition, least)..).next()?;
        (found == partition).then_some(key.priority)
    }

    pub(crate) fn is_outranked(&self, Spot { partition, ticket, .. }: Spot) -> bool {
        self.first_holding_out(partition).is_some_and(|first| first < ticket.ask.priority)
    }
}

impl Core {
    /// Call when an ask is parked, and with `false` when it leaves its spot.
    pub(super) fn set_holding_out(&mut self, Spot { partition, ticket, .. }: Spot, holds: bool) {
        let Some(work) = self.apps.get_mut(&ticket.turn.app).map(|app| &mut app.work) else {
            return;
        };
        if holds {
            work.holding_out.insert((partition, ticket.ask));
            return;
        }
        let was_last_of_its_priority = work.holding_out.remove(&(partition, ticket.ask))
            && work.first_holding_out(partition).is_none_or(|first| first > ticket.ask.priority);
        if was_last_of_its_priority {
            let behind = work.asks.range(ticket.ask..);
            let outranked = behind.filter(|(_, ask)| ask.wait == Some(Wait::Outranked));
            for key in outranked.map(|(&key, _)| key).collect::<Vec<_>>() {
                self.wake(ticket.turn.app, key);
            }
        }
    }
}
