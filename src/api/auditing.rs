//! The calls behind `browse` and the console.

use serde::{Deserialize, Serialize};

use super::{Summary, Target};
use crate::path::RawPath;

calls! {
    /// Mounts every workspace, read-only. `Unmount` removes it.
    Browse {
        /// Absolute and free of symlinks.
        dir: RawPath,
        allow_other: bool,
    } -> (), Browsed;

    /// One line of `List`. Unlike `Status` it loads and seals nothing, so it may be polled.
    Describe { target: Target } -> (), Summary;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Browsed {
    pub path: RawPath,
    pub allow_other: bool,
}
