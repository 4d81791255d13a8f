//! The log for people: one short, aligned line an event.

use unicode_width::UnicodeWidthStr;

use crate::audit::{Linked, Outcome};
use crate::cli::Output;
use crate::cli::format::{local_time, pad};
use crate::cli::output::{CYAN, DIM, PLAIN, RED, Style, YELLOW};
use crate::error::Result;
use crate::path::Printable;
use crate::story::{Fold, describe, process};

/// How many lines are measured together before any is printed.
const BATCH: usize = 1024;
/// One long name does not push every line to the right.
const MAX_WIDTH: usize = 24;

/// Columns only ever widen, so a log of any length streams.
#[derive(Default)]
pub struct Lines {
    waiting: Vec<Line>,
    widths: [usize; 5],
}

struct Line {
    cells: [String; 5],
    rest: String,
    style: Style,
}

impl Lines {
    pub fn push(&mut self, out: &mut Output, linked: &Linked) -> Result<()> {
        let Linked { event, origin, .. } = linked;
        let cells = [
            event.seq.to_string(),
            local_time(event.time()),
            origin.actor.agent.clone(),
            process(&origin.actor),
            event.kind.to_string(),
        ];
        let style = match event.outcome {
            Outcome::Ok => PLAIN,
            Outcome::Denied => RED,
            Outcome::Failed => YELLOW,
        };
        self.add(out, cells, describe(linked), style)
    }

    /// Goes beneath the event that it corrects.
    pub fn push_correction(&mut self, out: &mut Output, linked: &Linked) -> Result<()> {
        let (seq, agent) = (linked.event.seq, &linked.origin.actor.agent);
        let rest = format!("by {agent} in event {seq}, {}", describe(linked));
        self.add(out, ["", "", "", "", "corrected"].map(String::from), rest, CYAN)
    }

    pub fn push_fold(&mut self, out: &mut Output, fold: &Fold) -> Result<()> {
        let step = fold.step.map_or("-".into(), |step| format!("step {step}"));
        let cells = [
            fold.first_seq.to_string(),
            local_time(fold.ts),
            fold.agent.clone(),
            step,
            "files".into(),
        ];
        self.add(out, cells, fold.describe(), DIM)
    }

    fn add(
        &mut self,
        out: &mut Output,
        cells: [String; 5],
        rest: String,
        style: Style,
    ) -> Result<()> {
        let cells = cells.map(|cell| Printable(cell.as_bytes()).to_string());
        for (width, cell) in self.widths.iter_mut().zip(&cells) {
            *width = cell.width().min(MAX_WIDTH).max(*width);
        }
        self.waiting.push(Line { cells, rest, style });
        if self.waiting.len() < BATCH { Ok(()) } else { self.flush(out) }
    }

    pub fn flush(&mut self, out: &mut Output) -> Result<()> {
        let [seq_width, widths @ ..] = self.widths;
        self.waiting.drain(..).try_for_each(|Line { cells: [seq, cells @ ..], rest, style }| {
            let cells = cells.iter().zip(widths).map(|(cell, width)| pad(cell, width) + "  ");
            let line = format!("{seq:>seq_width$}  {}{rest}", cells.collect::<String>());
            out.styled_line(style, if rest.is_empty() { line.trim_end() } else { &line })
        })
    }
}
