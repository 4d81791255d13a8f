//! `wardfs resume`

use std::fs;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use crate::api::{CutStep, Resume, Resumed};
use crate::audit::{Outcome, quote_integers_outside};
use crate::cli::format::{Extended, count, or_dash, table};
use crate::cli::output::PLAIN;
use crate::cli::{Context, Exit, Output};
use crate::client::look_up_moved;
use crate::error::{Context as _, Result};
use crate::path::RawPath;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  wardfs snapshot --state agent.json     Keep the agent's state with the files
  wardfs resume --json                   After a crash: restore them, and get the state back
  wardfs resume s140 --dry-run           See what resuming from another one would cut short")]
pub struct Args {
    /// A snapshot [default: the last checkpoint]
    #[arg(value_name = "REF")]
    from: Option<String>,

    /// Change nothing
    #[arg(long)]
    dry_run: bool,

    /// Also write the agent's state to this file, byte for byte
    #[arg(long, value_name = "FILE")]
    state_to: Option<PathBuf>,
}

pub fn run(Args { from, dry_run, state_to }: Args, context: &mut Context) -> Result<Exit> {
    let call = Resume { target: context.target(), from, dry_run };
    let mut resumed = context.client()?.stream(call, look_up_moved)?;
    let state = resumed.state_base64.as_ref().and_then(|text| BASE64_STANDARD.decode(text).ok());
    if let Some(path) = state_to {
        // What the file held is the state of a later moment.
        fs::write(&path, state.as_deref().unwrap_or_default())
            .context(|| format!("resumed, but cannot write {}", RawPath::from(&path)))?;
    }
    let text = state.as_deref().and_then(|state| str::from_utf8(state).ok());
    let value = text.map(|text| {
        let json = text.trim_start_matches('\u{feff}').as_bytes();
        let json = quote_integers_outside(json, i64::MIN.into()..=u64::MAX.into());
        serde_json::from_slice(&json).unwrap_or_else(|_| Value::from(text))
    });
    resumed.state_base64.take_if(|_| text.is_some());
    let more = Map::from_iter([("state".into(), value.unwrap_or_default())]);
    context
        .report(&Extended { reply: &resumed, more }, |out| print(out, &resumed, state.as_deref()))
}

fn print(out: &mut Output, resumed: &Resumed, state: Option<&[u8]>) -> Result<()> {
    let Resumed { checkpoint, cursor, next_step, rollback, .. } = resumed;
    let paths = count(rollback.changes.len() as u64, "path");
    match &rollback.undo {
        Some(undo) => {
            out.note(format_args!("Restored {paths}. To reverse that, roll back to {undo}."))?
        }
        None => out.note(format_args!("Would restore {paths}."))?,
    }
    let list = |items: Vec<String>| or_dash(Some(items.join(", ")).filter(|text| !text.is_empty()));
    let recoveries =
        resumed.recovery_chain.iter().map(|it| format!("from {} by {}", it.from, it.by));
    for (name, value) in [
        ("checkpoint", checkpoint.clone()),
        ("parent", or_dash(resumed.parent.as_ref())),
        ("cursor", cursor.to_string()),
        ("task", or_dash(resumed.task_id.as_ref())),
        ("next step", next_step.to_string()),
        ("resumed", list(recoveries.collect())),
        (
            "approvals",
            list(resumed.approvals.iter().map(|it| format!("{} {}", it.id, it.path)).collect()),
        ),
        ("state", or_dash(state.map(|state| count(state.len() as u64, "byte")))),
    ] {
        out.line(format_args!("{name:<12}{value}"))?;
    }
    if let Some(text) = state.and_then(|state| str::from_utf8(state).ok()) {
        text.lines().try_for_each(|line| out.styled_line(PLAIN, format_args!("  {line}")))?;
    }
    let row = |cut: &CutStep| {
        let outcome = cut.outcome.map_or("unfinished", Outcome::name);
        [or_dash(cut.step), cut.seq.to_string(), or_dash(cut.tool.as_ref()), outcome.into()]
    };
    table(out, ["CUT SHORT", "EVENT", "TOOL", "OUTCOME"], resumed.cut_short.iter().map(row))
}
