//! `wardfs task`

use crate::api::{EndTask, Environment, Results, StartTask, TaskSummary};
use crate::cli::format::count;
use crate::cli::{Context, Exit, verdict};
use crate::error::Result;

#[derive(clap::Args)]
#[command(after_help = "\
Between the two, what the agent does through its mounts belongs to the task.

Examples:
  wardfs task start quote-1 --agent sales
  wardfs task end")]
pub struct Args {
    #[command(subcommand)]
    action: Action,

    /// Whose task it is [default: the agent whose mount this is, else the workspace's]
    #[arg(long, global = true, value_name = "NAME")]
    agent: Option<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start a task, and print its id
    Start {
        /// Its id in the record [default: t and the number of its first event]
        id: Option<String>,
    },
    /// End the open task, and sum it up
    End {
        /// Mark it as failed, which keeps its workspace whatever `on_task_end` says
        #[arg(long)]
        failed: bool,
    },
}

pub fn run(Args { action, agent }: Args, context: &mut Context) -> Result<Exit> {
    let target = context.target();
    match action {
        Action::Start { id } => {
            let started =
                context.call(StartTask { target, agent, task: id, env: Environment::current() })?;
            started.warnings.iter().try_for_each(|warning| context.out.warn(warning))?;
            context.report(&started, |out| out.line(&started.task_id))
        }
        Action::End { failed } => {
            let summary = context.call(EndTask { target, agent, failed })?;
            let lines = describe(&summary, context);
            context.report_check(&summary, failed || !summary.failed, |out| {
                verdict::tell_story(summary.contract.as_ref());
                lines.iter().try_for_each(|line| out.line(line))
            })
        }
    }
}

/// What the task did, and the commands to go on with, if any.
pub fn describe(summary: &TaskSummary, context: &Context) -> Vec<String> {
    let TaskSummary { workspace, task_id, results, .. } = summary;
    let ignored = match summary.ignored {
        0 => String::new(),
        files => format!(" (and {files} that git ignores)"),
    };
    let (changed, refusals) = (count(summary.changed, "file"), count(summary.refusals, "refusal"));
    let outcome = if summary.failed { "failed" } else { "is done" };
    let what = format!(
        "Task {task_id} {outcome}: {changed} changed{ignored}, {refusals}. Results: {results}."
    );

    let target = context.target();
    let is_in_root =
        target.cwd.zip(summary.root.as_ref()).is_some_and(|(cwd, root)| cwd.is_within(root));
    let is_implied = is_in_root && summary.parent.is_none() && context.workspace.is_none();
    let wardfs = if is_implied { "wardfs".to_owned() } else { format!("wardfs -w {workspace}") };
    let asking = summary.approvals_in.as_ref().filter(|_| !summary.approvals.is_empty());
    let what = match asking {
        Some(home) => format!("{what} `wardfs -w {home} approvals` lists what awaits approval."),
        None => what,
    };
    match summary.outcome {
        Results::Destroyed => return vec![what, format!("See what it did with `{wardfs} log`.")],
        Results::Archived => {
            return vec![
                what,
                format!("Review with `{wardfs} diff`, go on with `{wardfs} revive`."),
            ];
        }
        Results::Applied => return vec![what, format!("Take back with `{wardfs} apply --undo`.")],
        Results::Kept | Results::Snapshot => {}
    }
    let has_changes = summary.before != summary.after;
    let awaits_approval = !summary.approvals.is_empty() && asking.is_none();
    // After a task that changed no file, `undo` could take back an earlier one.
    let can_undo = summary.changed + summary.ignored > 0;
    let offers = [
        (has_changes, "review", "diff"),
        (summary.refusals > 0, "see refusals", "log --denied"),
        (awaits_approval, "decide what awaits approval", "approvals"),
        (has_changes && summary.root.is_some(), "keep", "apply"),
        (can_undo, "take back", "undo"),
    ];
    let mut next = Vec::new();
    for (_, purpose, command) in offers.into_iter().filter(|(applies, ..)| *applies) {
        // Only the first spells a long command out.
        next.push(match is_implied || next.is_empty() {
            true => format!("{purpose} with `{wardfs} {command}`"),
            false => format!("{purpose} with `{command}`"),
        });
    }
    let parent = summary.parent.as_ref().filter(|_| has_changes);
    next.extend(parent.map(|it| format!("merge with `wardfs -w {it} merge {workspace}`")));
    match next.join(", ").split_at_checked(1) {
        Some((initial, rest)) => vec![what, format!("{}{rest}.", initial.to_uppercase())],
        None => vec![what],
    }
}
