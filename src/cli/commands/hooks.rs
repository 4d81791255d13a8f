//! `wardfs hooks`

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::cli::context::current_dir;
use crate::cli::{Context, Exit};
use crate::error::{Error, Reason, Result};
use crate::git;
use crate::harness::{self, Harness, Installed, Scope};

#[derive(clap::Args)]
#[command(after_help = "\
`wardfs run` turns hooks on by itself. Install them for a harness that works in a plain mount.
Your other settings stay as they are, and outside a workspace the hooks do nothing.

Examples:
  wardfs hooks install claude
  wardfs hooks install cursor --project
  wardfs hooks uninstall claude")]
pub struct Args {
    #[command(subcommand)]
    action: Action,

    /// Change this project's settings instead of your own
    #[arg(long, global = true)]
    project: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add the hooks, or bring them up to date
    Install {
        #[arg(value_parser = harnesses())]
        harness: &'static Harness,

        /// Make `claude --worktree NAME` work in the workspace NAME, or in a new fork of that name
        #[arg(long)]
        worktrees: bool,
    },
    /// Remove the hooks
    Uninstall {
        #[arg(value_parser = harnesses())]
        harness: &'static Harness,
    },
}

pub fn harnesses() -> impl TypedValueParser<Value = &'static Harness> {
    PossibleValuesParser::new(harness::ALL.map(|harness| harness.name))
        .try_map(|name| Harness::named(&name))
}

/// The top of the repository, else the current directory.
pub fn project_dir() -> Result<PathBuf> {
    let cwd = current_dir()?;
    Ok(git::checkout_top(&cwd).unwrap_or(cwd))
}

pub fn run(Args { action, project }: Args, context: &mut Context) -> Result<Exit> {
    let dir = project.then(project_dir).transpose()?;
    let scope = dir.as_deref().map_or(Scope::User, Scope::Project);
    let (harness, done, afterword) = match action {
        Action::Install { harness, worktrees: true } if !harness.has_worktrees() => {
            let cause = format!("{} lets no hook supply its directory", harness.title);
            return Err(Error::new(Reason::BadUsage, cause).hint("leave out --worktrees"));
        }
        Action::Install { harness, worktrees } => {
            let offer = (harness.has_worktrees() && !worktrees).then_some(
                "Installed with --worktrees, they make `claude --worktree NAME` work in a fork.",
            );
            (harness, harness.install(scope, worktrees)?, harness.afterword.or(offer))
        }
        Action::Uninstall { harness } => (harness, harness.uninstall(scope)?, None),
    };
    let (Installed { file, installed, changed, .. }, title) = (&done, harness.title);
    context.report(&done, |out| {
        out.line(match (installed, changed) {
            (true, true) => format!("Installed the hooks for {title} in {file}."),
            (true, false) => format!("The hooks for {title} in {file} are up to date."),
            (false, true) => format!("Removed the hooks for {title} from {file}."),
            (false, false) => format!("There are no hooks for {title} in {file}."),
        })?;
        afterword.iter().try_for_each(|line| out.note(line))
    })
}
