//! `wardfs approvals`, `approve` and `deny`

use crate::api::{Approval, ApprovalStatus, Approvals, Approve, Deny};
use crate::cli::format::{local_time, or_dash, table};
use crate::cli::{Context, Exit};
use crate::error::Result;

#[derive(clap::Args)]
pub struct ListArgs {
    /// Also those that are granted and not used up
    #[arg(long)]
    all: bool,
}

#[derive(clap::Args)]
pub struct ApproveArgs {
    /// As `wardfs approvals` lists it
    id: String,

    /// Let this agent change this path from now on; `wardfs deny ID` ends that
    #[arg(long)]
    always: bool,
}

#[derive(clap::Args)]
pub struct DenyArgs {
    /// As `wardfs approvals --all` lists it
    id: String,
}

pub fn list(ListArgs { all }: ListArgs, context: &mut Context) -> Result<Exit> {
    let approvals = context.call(Approvals { target: context.target(), all })?;
    context.report_list(&approvals, |out| {
        if approvals.is_empty() {
            return out.note("Nothing awaits approval.");
        }
        let heads = ["ID", "TIME", "STATUS", "AGENT", "CHANGE", "COMMAND"];
        table(out, heads, approvals.iter().map(row))?;
        out.note("Decide with `wardfs approve ID` or `wardfs deny ID`.")
    })
}

pub fn approve(ApproveArgs { id, always }: ApproveArgs, context: &mut Context) -> Result<Exit> {
    let approval = context.call(Approve { target: context.target(), id, always })?;
    let how_often = if always { "from now on" } else { "once" };
    context.report(&approval, |out| {
        let Approval { id, agent, .. } = &approval;
        out.line(format_args!(
            "Approved {id}: {agent} may change {} {how_often}.",
            paths(&approval, "and")
        ))
    })
}

pub fn deny(DenyArgs { id }: DenyArgs, context: &mut Context) -> Result<Exit> {
    let approval = context.call(Deny { target: context.target(), id })?;
    context.report(&approval, |out| {
        let Approval { id, agent, .. } = &approval;
        out.line(format_args!("Denied {id}: {agent} may not change {}.", paths(&approval, "and")))
    })
}

fn paths(Approval { path, to, .. }: &Approval, between: &str) -> String {
    to.as_ref().map_or(path.to_string(), |to| format!("{path} {between} {to}"))
}

fn row(approval: &Approval) -> [String; 6] {
    let change = format!("{} {}", approval.operation, paths(approval, "->"));
    let Approval { id, ts, agent, command, status, .. } = approval.clone();
    let status = match status {
        ApprovalStatus::Pending => "pending",
        ApprovalStatus::Once => "once",
        ApprovalStatus::Always => "always",
        ApprovalStatus::Denied => "denied",
    };
    [id, local_time(ts), status.to_owned(), agent, change, or_dash(command)]
}
