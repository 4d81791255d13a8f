//! `wardfs stop`

use serde_json::json;

use crate::cli::{Context, Exit};
use crate::client::Client;
use crate::error::Result;

pub fn run(context: &mut Context) -> Result<Exit> {
    let stopped = Client::stop(&context.home()?)?;
    context.report(&json!({"stopped": stopped}), |out| {
        out.line(if stopped { "Stopped the daemon." } else { "No daemon is running." })
    })
}
