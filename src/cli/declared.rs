//! Reads the configuration files that a command names or finds.

use crate::config::{self, Loaded, Selection};
use crate::error::Result;
use crate::home::Home;
use crate::store::catalog;

/// [`config::select`], with parents from the user's store.
pub fn select(selection: &Selection) -> Result<Loaded> {
    let home = Home::from_env().ok();
    let stored = |name: &str| home.as_ref().map_or(Ok(None), |home| catalog::config_of(home, name));
    config::select(selection, &stored)
}
