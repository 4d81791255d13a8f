//! Every operation is in the chain, with its process, and an edit to the chain shows.

mod attribution;
mod events;
mod verifying;
