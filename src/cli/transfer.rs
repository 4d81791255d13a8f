//! What `bundle`, `unbundle`, `push` and `pull` share: flags, the progress bar and the summaries.

use std::env;
use std::path::PathBuf;

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use super::context::current_dir;
use super::format::count;
use super::{Context, Exit, Output, declared};
use crate::api::{Arrived, Phase, Received};
use crate::config::{Selection, WorkspaceConfig};
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::remote::{Departed, Key, Progress, Sent};

const MOST_PATHS_NAMED: usize = 5;

#[derive(clap::Args)]
pub struct KeyFlag {
    /// The age identity file to encrypt and decrypt with [default: $WARDFS_KEY_FILE]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

impl KeyFlag {
    pub fn read(&self) -> Result<Option<Key>> {
        let from_env = env::var_os("WARDFS_KEY_FILE").filter(|path| !path.is_empty());
        self.key.clone().or(from_env.map(PathBuf::from)).map(|path| Key::read(&path)).transpose()
    }
}

#[derive(clap::Args)]
pub struct SendFlags {
    #[command(flatten)]
    pub key: KeyFlag,

    /// Send the hidden files even without encryption
    #[arg(long)]
    pub with_secrets: bool,
}

#[derive(clap::Args)]
pub struct ReceiveFlags {
    #[command(flatten)]
    pub key: KeyFlag,

    /// This machine's copy of the project, for `sync`, `apply` and `run`; its wardfs.yaml is used
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,

    /// The configuration to use in place of the sender's
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ReceiveFlags {
    /// What `create` would make of the flags for a workspace of this name.
    pub fn own(&self, name: &str) -> Result<Option<WorkspaceConfig>> {
        if self.root.is_none() && self.config.is_none() {
            return Ok(None);
        }
        let cwd = current_dir()?;
        let (from, file) = (self.root.as_deref(), self.config.as_deref());
        let own = declared::select(&Selection { name: Some(name), from, file, cwd: &cwd })?
            .workspaces
            .pop();
        if let Some(root) = own.as_ref().and_then(|own| own.root.as_ref())
            && root.as_path().read_dir()?.next().is_none()
        {
            let cause = format!("{root} is empty, so a sync would take every file for deleted");
            return Err(Error::new(Reason::BadUsage, cause)
                .hint("name a copy of the project, or name no root and use `wardfs export`"));
        }
        Ok(own)
    }
}

/// The bar draws only on a terminal, and is wiped afterwards.
pub fn with_progress<T>(doing: &'static str, act: impl FnOnce(Progress) -> T) -> T {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}% ({eta})");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(1).with_style(style).with_message(doing);
    let bar = bar.with_finish(ProgressFinish::AndClear);
    act(&|done, total| {
        if bar.length() != Some(total.max(1)) {
            bar.set_length(total.max(1));
        }
        bar.set_position(done);
    })
}

fn named(paths: &[RawPath]) -> String {
    let names = Vec::from_iter(paths.iter().take(MOST_PATHS_NAMED).map(ToString::to_string));
    let rest = if paths.len() > MOST_PATHS_NAMED { ", and more that --json lists" } else { "" };
    format!("{}{rest}", names.join(", "))
}

pub fn print_sent(out: &mut Output, verb: &str, sent: &Sent) -> Result<()> {
    let Sent { name, head_seq, .. } = sent;
    match sent.outcome {
        Departed::UpToDate => {
            out.line(format_args!("The remote has {name} up to @{head_seq} already."))
        }
        Departed::Behind => {
            out.line(format_args!("The remote has all of {name}, and goes on to @{head_seq}."))?;
            out.note("`wardfs pull` brings the rest.")
        }
        Departed::Sent => {
            let (snapshots, size) = (count(sent.snapshots, "snapshot"), HumanBytes(sent.bytes));
            let how = if sent.encrypted { "encrypted" } else { "not encrypted" };
            out.line(format_args!(
                "{verb} {name} up to @{head_seq}, with {snapshots}: {size}, {how}."
            ))?;
            match &sent.withheld[..] {
                [] => Ok(()),
                paths => out.note(format_args!(
                    "Left out as hidden, or as a copy of what is: {}. Use --key or --with-secrets to send such files.",
                    named(paths)
                )),
            }
        }
    }
}

pub fn report_received(context: &mut Context, received: &Received) -> Result<Exit> {
    context.report(received, |out| {
        let Received { name, head_seq, .. } = received;
        let snapshots = count(received.snapshots, "snapshot");
        match (received.outcome, &received.fork) {
            (_, Some(fork)) => {
                out.line(format_args!(
                    "{name} has diverged, and stays as it is. The other line is the fork {fork}."
                ))?;
                out.note(format_args!("Bring its work in with `wardfs -w {name} merge {fork}`."))?;
            }
            (Arrived::UpToDate, _) => out.line(format_args!("{name} has all of that work already."))?,
            (Arrived::Followed, _) => out.line(format_args!(
                "{name} had no changes of its own, and now has the other line's files and snapshots."
            ))?,
            (Arrived::Updated, _) => out.line(format_args!("Brought {name} up to @{head_seq}."))?,
            _ if received.state == Phase::Destroyed => {
                out.line(format_args!("Imported the record of {name} up to @{head_seq}."))?;
                out.note(format_args!("Read it with `wardfs -w {} log`.", received.id))?;
            }
            _ => out.line(format_args!("Imported {name} up to @{head_seq}, with {snapshots}."))?,
        }
        print_notes(out, received)
    })
}

fn print_notes(out: &mut Output, received: &Received) -> Result<()> {
    let Received { name, keys, withheld, left_out, .. } = received;
    if !keys.is_empty() {
        out.note(format_args!("Its chain verifies, signed by {}.", keys.join(", ")))?;
    }
    if let Some(events) = &received.events {
        out.note(format_args!("`wardfs log --file` reads that line's events from {events}"))?;
    }
    if !withheld.is_empty() {
        out.note(format_args!("These did not come along: {}.", named(withheld)))?;
    }
    if !left_out.is_empty() {
        let keys = left_out.join(", ");
        out.note(format_args!("These settings stayed with the sender: {keys}. On a first import, --root and --config give your own."))?;
    }
    match received.state {
        Phase::Archived => {
            out.note(format_args!("It is archived: `wardfs -w {name} revive` ends that."))
        }
        _ => Ok(()),
    }
}
