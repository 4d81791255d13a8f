//! `wardfs check` and `wardfs green`

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::api::{Check, Colour, Environment, Finding, MarkGreen, RedNow, Verdict};
use crate::cli::context::current_dir;
use crate::cli::{Context, Exit, declared, verdict};
use crate::config::Selection;
use crate::contract::dry_run::DryRun;
use crate::contract::junit;
use crate::error::{Context as _, Error, Reason, Result};
use crate::path::RawPath;

#[derive(clap::Args)]
#[command(after_help = "\
It exits with 1 if the contract is red.

Examples:
  wardfs check                           The workspace, with this shell's PATH and variables
  wardfs check --recover                 Restore the violated paths from green
  wardfs check --dry-run contracts/*.yaml --junit report.xml")]
pub struct Args {
    /// Configuration files to check against their roots; they imply --dry-run
    #[arg(conflicts_with_all = ["recover", "rebuild", "agent"])]
    files: Vec<PathBuf>,

    /// Check plain roots, with no workspace or daemon [default file: wardfs.yaml]
    #[arg(long, conflicts_with_all = ["recover", "rebuild", "agent"])]
    dry_run: bool,

    /// Restore the violated paths from green, and check again
    #[arg(long)]
    recover: bool,

    /// Run the `rebuild` command of each item that does not hold, and check again
    #[arg(long)]
    rebuild: bool,

    /// Before a tool call: check only what has changed, and fail if the call must not go ahead
    #[arg(long, conflicts_with_all = ["files", "dry_run", "recover", "rebuild", "junit"])]
    quick: bool,

    /// Check with this agent's view and sandbox
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,

    /// Also write the result there as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    /// Run the contract's commands with no sandbox, for a CI machine that cannot make one
    #[arg(long, requires = "dry_run")]
    unconfined: bool,
}

#[derive(clap::Args)]
#[command(after_help = "It checks the contract first, and marks nothing if that is red.")]
pub struct GreenArgs {
    /// Check with this agent's view and sandbox
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

pub fn run(args: Args, context: &mut Context) -> Result<Exit> {
    if args.quick {
        let red = context.call(RedNow { target: context.target(), agent: args.agent })?;
        let json = json!({"blocked": red.is_some(), "verdict": red});
        return context.report_check(&json, red.is_none(), |out| {
            red.iter().try_for_each(|red| verdict::print(out, red))
        });
    }
    let (verdicts, json) = if args.dry_run || !args.files.is_empty() {
        let verdicts = dry_run(&args, context)?;
        (verdicts.clone(), together(&verdicts))
    } else {
        let (target, env) = (context.target(), Environment::current());
        let Args { agent, recover, rebuild, .. } = args;
        let verdict = context.call(Check { target, agent, recover, rebuild, env })?;
        (vec![verdict.clone()], json!(verdict))
    };
    if let Some(file) = &args.junit {
        fs::write(file, junit::report(&verdicts))
            .context(|| format!("cannot write {}", RawPath::from(file)))?;
    }
    context.report_check(&json, verdicts.iter().all(Verdict::is_green), |out| {
        verdicts.iter().try_for_each(|one| verdict::print(out, one))?;
        match &verdicts[..] {
            [one] if args.recover && !one.is_green() && one.green.is_none() => {
                out.note("Nothing was restored: the workspace has never been marked green.")
            }
            [one] if args.recover && !one.is_green() && one.restored.is_empty() => {
                out.note("Nothing was restored: green has nothing that would mend this.")
            }
            _ => Ok(()),
        }
    })
}

pub fn green(args: GreenArgs, context: &mut Context) -> Result<Exit> {
    let (target, env) = (context.target(), Environment::current());
    let marked = context.call(MarkGreen { target, agent: args.agent, env, in_view: false })?;
    context.report_check(&marked, marked.is_green(), |out| {
        verdict::print(out, &marked)?;
        match marked.green.as_ref().filter(|_| marked.is_green()) {
            Some(id) => out.line(format_args!("Marked {id} as green.")),
            None => out.note("Nothing was marked green."),
        }
    })
}

/// Every file is read before any is checked, so that a mistake in one shows at once.
fn dry_run(args: &Args, context: &mut Context) -> Result<Vec<Verdict>> {
    let cwd = current_dir()?;
    let files = args.files.iter().map(|file| Some(file.as_path()));
    let mut configs = Vec::new();
    for file in files.chain(args.files.is_empty().then_some(None)) {
        let loaded = declared::select(&Selection { name: None, from: None, file, cwd: &cwd });
        let loaded = loaded.map_err(|error| match error.reason() {
            Reason::BadUsage if file.is_none() => {
                Error::new(Reason::BadUsage, "there is no wardfs.yaml here to check")
                    .hint("name a configuration file, or write one with `wardfs init`")
            }
            _ => error,
        })?;
        loaded.warnings.iter().try_for_each(|warning| context.out.warn(warning))?;
        configs.extend(loaded.workspaces);
    }
    if let Some(name) = &context.workspace {
        configs.retain(|config| config.name == *name);
        if configs.is_empty() {
            let cause = format!("no workspace named `{name}` is declared there");
            return Err(
                Error::new(Reason::UnknownWorkspace, cause).hint("leave out -w to check them all")
            );
        }
    }
    let (env, store) = (&Environment::current(), context.home().ok());
    let dry_run = DryRun { env, store: store.as_ref(), is_unconfined: args.unconfined };
    configs.into_iter().map(|config| dry_run.check_in_ci(config)).collect()
}

/// One object, however many workspaces there are.
fn together(verdicts: &[Verdict]) -> Value {
    let all = |pick: fn(&Verdict) -> &Vec<Finding>| {
        let findings =
            verdicts.iter().flat_map(|one| pick(one).iter().map(move |finding| (one, finding)));
        Vec::from_iter(findings.map(|(one, finding)| {
            let mut finding = json!(finding);
            finding["workspace"] = json!(one.workspace);
            finding
        }))
    };
    let summary = |one: &Verdict| json!({"name": one.workspace, "status": one.status, "checked": one.checked});
    json!({
        "status": if verdicts.iter().all(Verdict::is_green) { Colour::Green } else { Colour::Red },
        "violations": all(|one| &one.violations),
        "warnings": all(|one| &one.warnings),
        "workspaces": Vec::from_iter(verdicts.iter().map(summary)),
    })
}
