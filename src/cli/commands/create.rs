//! `wardfs create`

use std::path::PathBuf;

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use crate::api::{Create, Created, Environment, ImportProgress};
use crate::cli::context::current_dir;
use crate::cli::format::count;
use crate::cli::{Context, Exit, Output, declared};
use crate::client::{Client, Part};
use crate::config::{Loaded, Selection, WorkspaceConfig};
use crate::error::Result;
use crate::path::Printable;

const SECRETS_NAMED: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "\
The directory is only read: the workspace is a copy in the store.

Examples:
  wardfs create                          As wardfs.yaml here describes
  wardfs create demo --from ~/project
  wardfs create -c team.yaml             Every workspace in the file")]
pub struct Args {
    /// The workspace's name; with a file of several, the one to create
    name: Option<String>,

    /// The directory to import
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,

    /// The configuration [default: wardfs.yaml, else $XDG_CONFIG_HOME/wardfs/workspaces.yaml]
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn run(args: Args, context: &mut Context) -> Result<Exit> {
    let cwd = current_dir()?;
    let selection = Selection {
        name: args.name.as_deref().or(context.workspace.as_deref()),
        from: args.from.as_deref(),
        file: args.config.as_deref(),
        cwd: &cwd,
    };
    let Loaded { workspaces, warnings } = declared::select(&selection)?;
    warnings.iter().try_for_each(|warning| context.out.warn(warning))?;

    let created = import(&mut Client::connect(&context.home()?)?, workspaces)?;
    let mut warnings = created.iter().flat_map(|workspace| &workspace.warnings);
    warnings.try_for_each(|warning| context.out.warn(warning))?;
    context.report_list(&created, |out| {
        created.iter().try_for_each(|workspace| print(out, workspace))?;
        let name = if let [only] = created.as_slice() { &only.name } else { "NAME" };
        out.note(format_args!("Mount it with `wardfs -w {name} mount DIR`."))
    })
}

pub fn import(client: &mut Client, workspaces: Vec<WorkspaceConfig>) -> Result<Vec<Created>> {
    let bar = progress_bar();
    client.stream(Create { workspaces, env: Environment::current() }, move |part| {
        if let Part::Item(progress) = part {
            advance(&bar, &progress);
        }
        Ok(())
    })
}

/// It draws only on a terminal, and is wiped when dropped.
fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len} files");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
}

fn advance(bar: &ProgressBar, progress: &ImportProgress) {
    bar.update(|state| {
        state.set_len(progress.total_files);
        state.set_pos(progress.files);
    });
    let name = Printable(progress.name.as_bytes());
    bar.set_message(format!("Importing {name} ({})", HumanBytes(progress.bytes)));
}

pub fn describe(Created { name, root, files, bytes, .. }: &Created) -> String {
    let Some(root) = root else {
        return format!("Created {name}, empty: it takes `--from DIR` to import a directory.");
    };
    let (files, size) = (count(*files, "file"), HumanBytes(*bytes));
    format!("Created {name} from {root}: {files}, {size}.")
}

fn print(out: &mut Output, workspace: &Created) -> Result<()> {
    out.line(describe(workspace))?;
    let secrets = &workspace.secrets;
    if secrets.is_empty() {
        return Ok(());
    }
    let named = Vec::from_iter(secrets.iter().take(SECRETS_NAMED).map(ToString::to_string));
    let rest = if secrets.len() > SECRETS_NAMED { ", and more that --json lists" } else { "" };
    let number = count(secrets.len() as u64, "secret file");
    out.line(format_args!("Hid {number} from agents: {}{rest}", named.join(", ")))
}
