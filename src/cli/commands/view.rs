//! `wardfs view`

use std::path::{Path, PathBuf};

use indicatif::HumanBytes;

use crate::api::{Restrictions, SetView, ShowView, Status, ViewReport};
use crate::cli::context::current_dir;
use crate::cli::output::BOLD;
use crate::cli::{Context, Exit, Output, declared};
use crate::config::{self, Loaded, Selection};
use crate::error::{Error, Reason, Result};

#[derive(clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "\
Examples:
  wardfs view --agent reviewer
  wardfs view set -c team.yaml"
)]
pub struct Args {
    /// Leave the other agents out
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,

    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Take `view`, `agents`, `sandbox` and `limits` from a file; live mounts obey at once
    Set {
        /// The configuration [default: the root's wardfs.yaml]
        #[arg(short, long, value_name = "FILE")]
        config: Option<PathBuf>,
    },
}

pub fn run(Args { agent, action }: Args, context: &mut Context) -> Result<Exit> {
    if let Some(Action::Set { config }) = action {
        return set(config.as_deref(), context);
    }
    let report = context.call(ShowView { target: context.target(), agent })?;
    context.report(&report, |out| print(out, &report))
}

fn set(file: Option<&Path>, context: &mut Context) -> Result<Exit> {
    let workspace = context.call(Status { target: context.target(), ..Status::default() })?.summary;
    let root = workspace.root.as_ref().map(|root| root.as_path()).filter(|root| root.is_dir());
    let own = root.map(|root| root.join(config::FILE_NAME)).filter(|own| own.exists());
    let file = file.or(own.as_deref()).ok_or_else(|| {
        let cause = format!("{} has no {} in its root", workspace.name, config::FILE_NAME);
        Error::new(Reason::BadUsage, cause).hint("name a file with -c")
    })?;
    let cwd = current_dir()?;
    let selection =
        Selection { name: Some(&workspace.name), from: root, file: Some(file), cwd: &cwd };
    let Loaded { mut workspaces, warnings } = declared::select(&selection)?;
    let config = workspaces
        .pop()
        .ok_or_else(|| Error::new(Reason::BadConfig, "no workspace is declared"))?;
    let set = context.call(SetView { target: context.target(), config })?;
    warnings.iter().chain(&set.warnings).try_for_each(|warning| context.out.warn(warning))?;
    context.report(&set, |out| {
        print(out, &set.report)?;
        out.note(if set.changed {
            "Every mount obeys these rules now."
        } else {
            "Nothing changed."
        })
    })
}

fn print(out: &mut Output, report: &ViewReport) -> Result<()> {
    out.styled_line(BOLD, format_args!("{}, for every agent", report.workspace))?;
    print_rules(out, &report.shared, "")?;
    report.agents.iter().try_for_each(|(name, own)| {
        out.styled_line(BOLD, format_args!("and for {name}"))?;
        print_rules(out, own, &format!(" (agent {name})"))
    })
}

fn print_rules(out: &mut Output, restrictions: &Restrictions, suffix: &str) -> Result<()> {
    let Restrictions { view, rules, limits, used } = restrictions;
    let mut lines = Vec::from_iter(rules.iter().map(|r| r.trim_end_matches(suffix).to_owned()));
    lines.extend((view.snapshots == Some(false)).then(|| "snapshots: false".to_owned()));
    let used = used.unwrap_or_default();
    lines.extend(
        limits.max_size.map(|most| {
            format!("max_size: {} ({} used)", HumanBytes(most), HumanBytes(used.bytes))
        }),
    );
    lines.extend(limits.max_files.map(|most| format!("max_files: {most} ({} used)", used.files)));
    lines.extend(config::Limits { max_size: None, max_files: None, ..*limits }.rules());
    lines.iter().try_for_each(|line| out.line(format_args!("  {line}")))
}
