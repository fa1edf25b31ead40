//! The kinds that replicas do together, through `se-collective`.

mod call;
mod grouped;
mod paired;

pub use grouped::{AllGather, AllReduce, AllToAll, Broadcast, ReduceScatter};
pub use paired::{CollectivePermute, Receive, Send};
