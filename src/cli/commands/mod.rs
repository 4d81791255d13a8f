//! One module for each command: its arguments, and a `run` that carries it out.

mod apply;
mod approvals;
mod archive;
mod blame;
mod browse;
mod bundle;
mod check;
mod checkpoint;
mod create;
mod destroy;
mod diff;
mod doctor;
mod explain;
mod export;
mod fork;
mod fsck;
mod gc;
pub mod hook;
mod hooks;
mod init;
mod list;
mod log;
mod manual;
mod mcp;
mod merge;
mod mount;
mod pin;
mod record;
mod remote;
mod report;
mod resume;
mod rollback;
pub mod run;
mod sdk;
mod serve;
mod ship;
mod show;
mod snapshot;
mod snapshots;
mod status;
mod stop;
mod sync;
mod task;
mod trace;
mod ui;
mod undo;
mod unmount;
mod verify;
mod view;

use std::ffi::OsString;

use clap::Subcommand;

use super::{Context, Exit};
use crate::error::Result;

const REF_FORMS: &str = "\
A REF names a state of the workspace:
  s42                    a snapshot's id
  before-send            the newest snapshot with that label
  @17                    the state after event 17
  '10m ago'              the state at that time, or at one in RFC 3339: 2027-01-02T08:30:00Z
  call=toolu_01A         the state before the tool call with that id
  base                   what the root and the workspace last agreed on
  green                  the last state that was marked green";

/// The end of the help of a command that takes a REF.
pub fn with_refs(examples: &str) -> String {
    format!("{REF_FORMS}\n\n{examples}")
}

// Deferred, so that start-up builds the arguments of only the command that runs.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run a program confined to the workspace, at the path of the real files
    Run(run::Args),
    /// Write a commented wardfs.yaml
    Init(init::Args),
    /// Print the JSON Schema of wardfs.yaml, for editors
    Schema,
    /// Check FUSE, the kernel, the store and dead mounts, and name each fix
    Doctor,
    /// Make a workspace from a directory or a configuration file
    Create(create::Args),
    /// List the workspaces
    List(list::Args),
    /// Describe one workspace, and where its space goes
    Status(status::Args),
    /// Make the workspace small and read-only, and take it off the list
    Archive(archive::Args),
    /// Make an archived workspace usable again
    Revive,
    /// Delete the workspace's files and history, and keep its record
    Destroy(destroy::Args),
    /// Mount the workspace; returns once it is usable
    Mount(mount::Args),
    /// Remove a mount, live or dead
    Unmount(unmount::Args),
    /// Mark the start or the end of a task under a plain mount
    Task(task::Args),
    /// Install or remove the hooks that make each tool call of a harness a step
    Hooks(hooks::Args),
    /// Report one event of a harness, as its hook
    Hook(hook::Args),
    /// Serve an agent its workspace's tools over MCP, on standard input and output
    Mcp(mcp::Args),
    /// Keep the workspace's present state, and print the snapshot's id
    Snapshot(snapshot::Args),
    /// List the snapshots, with why each is kept
    Snapshots,
    /// Keep a snapshot until it is unpinned
    Pin(pin::Args),
    /// Let a pinned snapshot expire
    Unpin(pin::Args),
    /// Bring an earlier state back, and print the snapshot that reverses this
    Rollback(rollback::Args),
    /// Restore a checkpoint, and return the agent's state and the step to go on from
    Resume(resume::Args),
    /// Take back one step or one agent's changes, and keep the rest
    Undo(undo::Args),
    /// Bring back what the last undo took
    Redo(super::merging::Flags),
    /// Bring your changes in the root into the workspace
    Sync(super::merging::Flags),
    /// Bring the workspace's changes to the root
    Apply(apply::Args),
    /// Make a workspace that begins as a copy of this one
    Fork(fork::Args),
    /// Bring a fork's changes into this workspace
    Merge(merge::Args),
    /// Show the changes between two states, as a patch that `git apply` takes
    Diff(diff::Args),
    /// Print a file or list a directory as it was
    Show(show::Args),
    /// Write the whole tree as plain files
    Export(export::Args),
    /// Show the rules in force, or change them under live mounts
    View(view::Args),
    /// List the changes that an `ask` rule has refused
    Approvals(approvals::ListArgs),
    /// Let a refused change through when it is tried again
    Approve(approvals::ApproveArgs),
    /// Turn an approval down, or withdraw one that was granted
    Deny(approvals::DenyArgs),
    /// Name the rule that decides what an agent may do with a path
    Explain(explain::Args),
    /// Check the contract, of the workspace or of configuration files
    Check(check::Args),
    /// Check the contract, and keep the present state as the one to recover from
    Green(check::GreenArgs),
    /// Print the record: who did what, oldest first
    Log(log::Args),
    /// Show why an event happened: its tool call, plan and prompt, and what had been read
    Trace(trace::Args),
    /// Show who wrote each line of a file
    Blame(blame::Args),
    /// Tell a task's story, in Markdown or HTML
    Report(report::Args),
    /// Add prompts, plans, tool calls and other events to the record, from standard input
    Record(record::Args),
    /// Print a signed head of the record, to keep elsewhere for `verify --checkpoint`
    Checkpoint,
    /// Check that nobody has altered the record
    Verify(verify::Args),
    /// Send the record to Loki, Elasticsearch, an OTLP collector or a directory
    Ship(ship::Args),
    /// Mount every workspace with its snapshots and its log, read-only
    Browse(browse::Args),
    /// Serve the web console on loopback, and print its address
    Ui(ui::Args),
    /// Write the workspace, with its snapshots and record, to one file
    Bundle(bundle::BundleArgs),
    /// Verify a bundle and import its workspace
    Unbundle(bundle::UnbundleArgs),
    /// Send what has changed to S3-compatible storage or a directory
    Push(remote::PushArgs),
    /// Fetch a workspace, or what is new in it, from a remote
    Pull(remote::PullArgs),
    /// Make a key that encrypts bundles and remotes
    Keygen(bundle::KeygenArgs),
    /// Check the store for damage: every workspace, or the one that -w names
    Fsck(fsck::Args),
    /// Reclaim the space that nothing uses
    Gc(gc::Args),
    /// Run the daemon in the foreground, and bring the persistent mounts back
    Serve(serve::Args),
    /// End the store's daemon, if it serves no mount
    Stop,
    /// Print a shell's completion script
    Completions(manual::CompletionsArgs),
    /// Write a manual page for each command
    ManPages(manual::PagesArgs),
    /// The daemon, as a command starts it
    #[command(hide = true)]
    Daemon,
    /// What the Python SDK leaves to this program
    #[command(hide = true)]
    Sdk(sdk::Args),
    /// The first process in a run's sandbox
    #[command(hide = true)]
    Supervise { control: i32, program: OsString, arguments: Vec<OsString> },
    /// Becomes a contract's command, in its sandbox
    #[command(hide = true)]
    Confine { description: String, words: Vec<String> },
    /// Makes new mounts usable, for the daemon, which must not touch its own
    #[command(hide = true)]
    Enter { mounts: Vec<std::path::PathBuf> },
}

impl Command {
    pub fn run(self, context: &mut Context) -> Result<Exit> {
        match self {
            Self::Run(args) => run::run(args, context),
            Self::Task(args) => task::run(args, context),
            Self::Hooks(args) => hooks::run(args, context),
            Self::Hook(args) => hook::run(args, context),
            Self::Mcp(args) => mcp::run(args, context),
            Self::Schema => init::schema(context),
            Self::Init(args) => init::run(args, context),
            Self::Doctor => doctor::run(context),
            Self::Create(args) => create::run(args, context),
            Self::List(args) => list::run(args, context),
            Self::Status(args) => status::run(args, context),
            Self::Archive(args) => archive::archive(args, context),
            Self::Revive => archive::revive(context),
            Self::Destroy(args) => destroy::run(args, context),
            Self::Mount(args) => mount::run(args, context),
            Self::Unmount(args) => unmount::run(args, context),
            Self::Snapshot(args) => snapshot::run(args, context),
            Self::Snapshots => snapshots::run(context),
            Self::Pin(args) => pin::run(args, true, context),
            Self::Unpin(args) => pin::run(args, false, context),
            Self::Resume(args) => resume::run(args, context),
            Self::Rollback(args) => rollback::run(args, context),
            Self::Undo(args) => undo::run(args, context),
            Self::Redo(flags) => undo::redo(flags, context),
            Self::Sync(flags) => sync::run(flags, context),
            Self::Apply(args) => apply::run(args, context),
            Self::Merge(args) => merge::run(args, context),
            Self::Fork(args) => fork::run(args, context),
            Self::Diff(args) => diff::run(args, context),
            Self::Show(args) => show::run(args, context),
            Self::Export(args) => export::run(args, context),
            Self::View(args) => view::run(args, context),
            Self::Approvals(args) => approvals::list(args, context),
            Self::Approve(args) => approvals::approve(args, context),
            Self::Deny(args) => approvals::deny(args, context),
            Self::Check(args) => check::run(args, context),
            Self::Green(args) => check::green(args, context),
            Self::Explain(args) => explain::run(args, context),
            Self::Log(args) => log::run(args, context),
            Self::Trace(args) => trace::run(args, context),
            Self::Blame(args) => blame::run(args, context),
            Self::Report(args) => report::run(args, context),
            Self::Record(args) => record::run(args, context),
            Self::Checkpoint => checkpoint::run(context),
            Self::Verify(args) => verify::run(args, context),
            Self::Ship(args) => ship::run(args, context),
            Self::Browse(args) => browse::run(args, context),
            Self::Ui(args) => ui::run(args, context),
            Self::Bundle(args) => bundle::bundle(args, context),
            Self::Unbundle(args) => bundle::unbundle(args, context),
            Self::Push(args) => remote::push(args, context),
            Self::Pull(args) => remote::pull(args, context),
            Self::Keygen(args) => bundle::keygen(args, context),
            Self::Fsck(args) => fsck::run(args, context),
            Self::Gc(args) => gc::run(args, context),
            Self::Serve(args) => serve::run(args, context),
            Self::Enter { mounts } => {
                mounts.iter().for_each(|top| super::mount_point::let_kernel_learn_mode(top));
                Ok(Exit::Done)
            }
            Self::Sdk(args) => sdk::run(args, context),
            Self::Stop => stop::run(context),
            Self::Completions(args) => manual::completions(args, context),
            Self::ManPages(args) => manual::pages(args, context),
            Self::Confine { description, words } => {
                crate::contract::Confined::enter(&description, &words).map(|()| Exit::Done)
            }
            Self::Supervise { control, program, arguments } => {
                crate::sandbox::supervise(control, &program, &arguments).map(|()| Exit::Done)
            }
            Self::Daemon => crate::daemon::run_on_demand(&context.home()?).map(|()| Exit::Done),
        }
    }
}
