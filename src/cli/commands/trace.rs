//! `wardfs trace`

use crate::audit::Linked;
use crate::cli::format::{local_time, or_dash, table};
use crate::cli::output::{BOLD, CYAN, DIM, PLAIN, Style};
use crate::cli::source::Source;
use crate::cli::{Context, Exit, Output};
use crate::error::Result;
use crate::story::{self, Entry, Trace, credited, describe, describe_at_length};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  wardfs blame quote.md     Find the event that wrote a line
  wardfs trace 17           See the tool call, plan and prompt behind it, and what was read")]
pub struct Args {
    /// Its seq or event_id
    event: String,

    /// List every version that was read, not only the latest ones
    #[arg(long)]
    all_reads: bool,

    #[command(flatten)]
    source: Source,
}

pub fn run(args: Args, context: &mut Context) -> Result<Exit> {
    let reader = args.source.open_whole(context)?;
    let trace = story::trace(&reader, &args.event, args.all_reads)?;
    context.report(&trace, |out| print(out, &trace))
}

fn print(out: &mut Output, trace: &Trace) -> Result<()> {
    let Linked { event, origin, .. } = &trace.event.linked;
    let (task, step) = (or_dash(origin.task_id.as_ref()), or_dash(origin.step));
    let (time, agent) = (local_time(event.time()), &origin.actor.agent);
    out.line(format_args!("Event {} at {time} by {agent}, task {task}, step {step}", event.seq))?;
    origin
        .actor
        .command
        .iter()
        .try_for_each(|command| out.line(format_args!("Command: {command}")))?;
    out.line("")?;
    let depth = |index: usize| index.min(12);
    trace
        .chain
        .iter()
        .enumerate()
        .try_for_each(|(index, link)| entry(out, PLAIN, depth(index), link, agent))?;
    entry(out, BOLD, depth(trace.chain.len()), &trace.event, agent)?;
    for (heading, entries) in [
        ("The call's result:", trace.result.as_slice()),
        ("These calls were open too, and may be the cause instead:", &trace.also_open),
        ("Also told:", &trace.told),
    ] {
        if !entries.is_empty() {
            out.line("")?;
            out.styled_line(BOLD, heading)?;
            entries.iter().try_for_each(|each| entry(out, PLAIN, 0, each, agent))?;
        }
    }
    if !trace.reads.is_empty() {
        out.line("")?;
        out.styled_line(BOLD, "Read before it (`wardfs show @EVENT:PATH` prints a version):")?;
    }
    let read = |read: &story::Read| {
        let content = read.content.as_ref().map(|id| id.chars().take(19).collect::<String>());
        let event =
            read.at.map_or(read.seq.to_string(), |at| format!("{at} (read in {})", read.seq));
        [event, or_dash(read.step), read.path.to_string(), or_dash(content)]
    };
    table(out, ["EVENT", "STEP", "PATH", "CONTENT"], trace.reads.iter().map(read))?;
    if trace.reads_cut {
        out.note("earlier reads are left out; --all-reads lists them")
    } else {
        Ok(())
    }
}

fn entry(out: &mut Output, style: Style, depth: usize, entry: &Entry, agent: &str) -> Result<()> {
    let (event, indent) = (&entry.linked.event, "  ".repeat(depth));
    let words = credited(describe_at_length(&entry.linked), &entry.linked, agent);
    out.styled(style, format_args!("{indent}{} {} {words}", event.seq, event.kind))?;
    out.styled_line(DIM, if entry.inferred { "  (nearest before)" } else { "" })?;
    entry.corrections.iter().try_for_each(|Entry { linked, .. }| {
        out.styled_line(
            CYAN,
            format_args!(
                "{indent}{} correction {}",
                linked.event.seq,
                credited(describe(linked), linked, agent)
            ),
        )
    })
}
