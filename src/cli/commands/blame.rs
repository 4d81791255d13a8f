//! `wardfs blame`

use std::ffi::OsString;

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::api::{Author, Blame, Blamed, BlamedLine, BlamedLines};
use crate::cli::format::{count, local_time, or_dash, pad, table};
use crate::cli::output::{DIM, PLAIN, YELLOW};
use crate::cli::{Context, Exit, Output};
use crate::error::Result;
use crate::path::{Printable, RawPath};
use crate::text::clip;

const COMMAND_WIDTH: usize = 40;
/// JSON repeats a line's candidates on every line that has them.
const MOST_CANDIDATES: usize = 100;

#[derive(clap::Args)]
#[command(after_help = super::with_refs("\
Each line has the event that wrote it, which `wardfs trace` explains. What came from the root is the
user's. Where the versions in between were reclaimed, the writes that could have made it are listed.

Examples:
  wardfs blame drafts/quote.md
  wardfs blame drafts/quote.md --at before-send"))]
pub struct Args {
    /// A file in the workspace
    path: OsString,

    /// The file as it was then
    #[arg(long, value_name = "REF")]
    at: Option<String>,
}

#[derive(Serialize)]
struct PrintedLine<'a> {
    line: usize,
    text: &'a str,
    certain: bool,
    #[serde(flatten)]
    author: Option<&'a Author>,
    candidates: &'a [Author],
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    candidates_cut: bool,
}

pub fn run(Args { path, at }: Args, context: &mut Context) -> Result<Exit> {
    let path = RawPath::from(&path);
    match context.call(Blame { target: context.target(), path: path.clone(), at })? {
        Blamed::Lines(blame) => {
            let lines = Vec::from_iter((1..).zip(&blame.lines).map(
                |(line, BlamedLine { text, source })| {
                    let all = blame.sources.get(*source).map_or(&[][..], Vec::as_slice);
                    let author = all.first().filter(|_| all.len() == 1);
                    let candidates =
                        &all[..if author.is_some() { 0 } else { all.len().min(MOST_CANDIDATES) }];
                    let (certain, candidates_cut) = (author.is_some(), all.len() > MOST_CANDIDATES);
                    PrintedLine { line, text, certain, author, candidates, candidates_cut }
                },
            ));
            context.report_list(&lines, |out| print(out, &blame))
        }
        Blamed::Writes { why, writes } => {
            let events = count(writes.len() as u64, "event");
            context.out.note(format_args!(
                "{path} has no lines to show, since {why}; {events} wrote it after the import"
            ))?;
            context.report_list(&writes, |out| print_authors(out, &writes))
        }
    }
}

/// A fork's events are numbered apart from its parent's.
fn cells(author: &Author, names_workspace: bool) -> [String; 5] {
    let workspace = if names_workspace { format!("{}@", author.workspace) } else { String::new() };
    let command = author.command.as_deref().filter(|_| !author.by_user).unwrap_or(&author.kind);
    let (time, step) = (local_time(author.ts), author.step.map(|step| format!("step {step}")));
    let cells = [
        format!("{workspace}{}", author.seq),
        time,
        or_dash(step),
        author.agent.clone(),
        command.into(),
    ];
    cells.map(|cell| Printable(cell.as_bytes()).to_string())
}

fn spans_workspaces<'a>(mut authors: impl Iterator<Item = &'a Author>) -> bool {
    authors.next().is_some_and(|first| authors.any(|other| other.workspace != first.workspace))
}

fn print_authors(out: &mut Output, authors: &[Author]) -> Result<()> {
    let names = spans_workspaces(authors.iter());
    table(
        out,
        ["EVENT", "TIME", "STEP", "AGENT", "COMMAND"],
        authors.iter().map(|author| cells(author, names)),
    )
}

fn print(out: &mut Output, blame: &BlamedLines) -> Result<()> {
    let names = spans_workspaces(blame.sources.iter().flatten());
    let mut doubts = Vec::new();
    let labels = Vec::from_iter(blame.sources.iter().map(|authors| match &authors[..] {
        [author] => {
            let [event, time, step, agent, command] = cells(author, names);
            (DIM, [event, time, step, agent, clip(&command, COMMAND_WIDTH)])
        }
        _ => {
            doubts.push(authors);
            (
                YELLOW,
                [format!("?{}", doubts.len()), "uncertain".into(), "".into(), "".into(), "".into()],
            )
        }
    }));
    let widths: [usize; 5] = std::array::from_fn(|column| {
        labels.iter().map(|(_, cells)| cells[column].width()).fold(0, usize::max)
    });
    let digits = blame.lines.len().to_string().len();
    for (number, line) in (1..).zip(&blame.lines) {
        if let Some((style, cells)) = labels.get(line.source) {
            let cells = String::from_iter(
                cells.iter().zip(widths).map(|(cell, width)| pad(cell, width + 2)),
            );
            out.styled(*style, format_args!("{cells}{number:>digits$})"))?;
        }
        out.styled_line(PLAIN, format_args!(" {}", line.text.replace('\t', "    ")))?;
    }
    for (number, authors) in (1..).zip(doubts) {
        out.line("")?;
        let why = match authors.is_empty() {
            true => {
                "the file was written through another hard link, so this name's events cannot tell"
            }
            false => {
                "no version between these events is stored, and any of them could have made it"
            }
        };
        out.styled_line(YELLOW, format_args!("?{number}: {why}"))?;
        print_authors(out, authors)?;
    }
    Ok(())
}
