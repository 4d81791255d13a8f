//! `wardfs list`

use crate::api::{List, Summary};
use crate::cli::context::HOW_TO_BEGIN;
use crate::cli::format::{or_dash, table};
use crate::cli::{Context, Exit};
use crate::client::Client;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {
    /// Include the archived and the destroyed ones
    #[arg(long)]
    all: bool,
}

pub fn run(Args { all }: Args, context: &mut Context) -> Result<Exit> {
    let workspaces = match Client::connect_if_store_exists(&context.home()?)? {
        Some(mut client) => client.call(List { all })?,
        None => Vec::new(),
    };
    context.report_list(&workspaces, |out| {
        if workspaces.is_empty() && out.is_terminal() {
            out.note(format_args!("There are no workspaces. {HOW_TO_BEGIN}."))?;
        }
        if all {
            let row = |workspace: &Summary| {
                let [name, events, root, mounts] = row(workspace);
                [name, workspace.id.clone(), workspace.state.name().into(), events, root, mounts]
            };
            let heading = ["NAME", "ID", "STATE", "EVENTS", "ROOT", "MOUNTS"];
            return table(out, heading, workspaces.iter().map(row));
        }
        table(out, ["NAME", "EVENTS", "ROOT", "MOUNTS"], workspaces.iter().map(row))
    })
}

fn row(workspace: &Summary) -> [String; 4] {
    let mounts = workspace.mounts.iter().map(|mount| mount.path.to_string());
    [
        workspace.name.clone(),
        workspace.head_seq.to_string(),
        or_dash(workspace.root.as_ref()),
        or_dash(mounts.reduce(|list, path| format!("{list}, {path}"))),
    ]
}
