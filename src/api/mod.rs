//! The typed API that every front end calls, and its form on the daemon's socket.

mod calls;
mod place;
mod replies;
pub mod wire;

pub use calls::*;
pub use place::{Place, Target, normalize};
pub use replies::*;
