//! `wardfs fsck`

use crate::api::{Fsck, FsckReport, Problem};
use crate::cli::format::count;
use crate::cli::output::{GREEN, RED};
use crate::cli::{Context, Exit, Output};
use crate::error::Result;

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if it finds damage.")]
pub struct Args {
    /// Also read all contents and compare them with their hashes
    #[arg(long)]
    full: bool,
}

pub fn run(Args { full }: Args, context: &mut Context) -> Result<Exit> {
    let target = context.workspace.is_some().then(|| context.target());
    let report = context.call(Fsck { target, full })?;
    context.report_check(&report, report.ok, |out| print(out, &report))
}

fn print(out: &mut Output, report: &FsckReport) -> Result<()> {
    report.problems.iter().try_for_each(|problem| print_problem(out, problem))?;
    if report.ok {
        out.styled(GREEN, "ok")?;
    } else {
        out.styled(RED, count(report.problems.len() as u64, "problem"))?;
    }
    out.line(format_args!(
        ": checked {}, {} and {}{}",
        count(report.workspaces, "workspace"),
        count(report.versions, "version"),
        count(report.chunks, "chunk"),
        if report.full { " with their contents" } else { "" },
    ))
}

fn print_problem(out: &mut Output, problem: &Problem) -> Result<()> {
    let path = problem.path.as_ref().map(ToString::to_string);
    let place: String = problem.workspace.iter().chain(&path).map(|at| format!("{at}: ")).collect();
    out.line(format_args!("{place}{}", problem.message))?;
    let live = problem.live.then_some("the live tree");
    let hit = Vec::from_iter(live.into_iter().chain(problem.snapshots.iter().map(String::as_str)));
    if hit.is_empty() { Ok(()) } else { out.line(format_args!("  affects {}", hit.join(", "))) }
}
