//! One call: who makes it, how long it may take, its share of the replica, and how its answer is paged or streamed.

pub mod caller;
pub mod deadline;
pub mod holder;
pub mod load;
pub mod paging;
pub mod stream;
pub mod token;
