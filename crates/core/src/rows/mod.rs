//! Plain copies of the state, for reading away from the core. They hold no tokens and no launch
//! contexts, so nothing built from them can show one.

mod apps;
mod nodes;
mod queues;

pub use apps::{AppRow, AskLine, AttemptRow, Clearance, Holding, MasterRow};
pub use nodes::NodeRow;
pub use queues::{LeafRow, MasterBook, PartitionRow, QueueRow, UserRow};
