//! Standard output and standard error. Whatever passes through here is safe for a terminal.

use std::env;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::Arc;

use clap::builder::styling::AnsiColor;
pub use clap::builder::styling::Style;
use parking_lot::Mutex;
use serde::Serialize;

use super::pager;
use crate::error::{Context, Error, Result};
use crate::escape;
use crate::path::Printable;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

type Writer = BufWriter<Box<dyn Write + Send>>;

/// Buffered standard output.
pub struct Output {
    writer: Writer,
    terminal: bool,
    colour: bool,
    closed: bool,
    /// Notes and warnings go among the results, not to standard error.
    has_notes: bool,
    /// The start of a character that [`contents`](Self::contents) has not seen the end of.
    unfinished: Vec<u8>,
}

impl Output {
    pub fn stdout() -> Self {
        Self::to(io::stdout())
    }

    /// For a dialogue, which is no result.
    pub fn stderr() -> Self {
        Self::to(io::stderr())
    }

    fn to(stream: impl Write + IsTerminal + Send + 'static) -> Self {
        let terminal = stream.is_terminal();
        Self {
            writer: BufWriter::with_capacity(64 << 10, Box::new(stream)),
            terminal,
            colour: terminal && colour_allowed(),
            closed: false,
            has_notes: false,
            unfinished: Vec::new(),
        }
    }

    /// All that `print` writes, its notes included, as a terminal without colours would get it.
    pub fn text(print: impl FnOnce(&mut Self) -> Result<()>) -> Result<String> {
        let written = Shared::default();
        let writer = BufWriter::new(Box::new(written.clone()) as _);
        let mut out =
            Self { writer, terminal: true, colour: false, has_notes: true, ..Self::stderr() };
        print(&mut out).and_then(|()| out.flush())?;
        Ok(String::from_utf8_lossy(&written.0.lock()).into_owned())
    }

    pub fn is_terminal(&self) -> bool {
        self.terminal
    }

    /// Whether the reader has gone. Writes then fail, and the command ends without a message.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// On a terminal, shows all that `print` writes in the user's pager, its notes included.
    pub fn paged(&mut self, print: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.flush()?;
        let Some(mut pager) = self.terminal.then(pager::start).flatten() else {
            return print(self);
        };
        let Some(input) = pager.stdin.take() else { return print(self) };
        let mut paged =
            Self { writer: BufWriter::new(Box::new(input)), has_notes: true, ..Self::stdout() };
        let printed = print(&mut paged).and_then(|()| paged.flush());
        let has_left = paged.closed;
        drop(paged);
        pager::wait(pager).and(if has_left { Ok(()) } else { printed })
    }

    /// Writes part of a line.
    pub fn styled(&mut self, style: Style, text: impl Display) -> Result<()> {
        let text = text.to_string();
        self.write(style, |out| write!(out, "{}", Printable(text.as_bytes())))
    }

    /// Writes a line, or the end of one.
    pub fn line(&mut self, text: impl Display) -> Result<()> {
        self.styled_line(PLAIN, text)
    }

    pub fn styled_line(&mut self, style: Style, text: impl Display) -> Result<()> {
        self.styled(style, text)?;
        self.write(PLAIN, |out| out.write_all(b"\n"))
    }

    /// Writes one value on a line of its own.
    pub fn json(&mut self, value: &impl Serialize) -> Result<()> {
        self.write(PLAIN, |out| escape::write_json(out, value).and_then(|()| out.write_all(b"\n")))
    }

    /// Writes part of a file or patch: exactly, or on a terminal with controls escaped.
    pub fn contents(&mut self, style: Style, bytes: &[u8]) -> Result<()> {
        if !self.terminal {
            return self.write(style, |out| out.write_all(bytes));
        }
        let mut text = [&self.unfinished, bytes].concat();
        self.unfinished = text.split_off(escape::complete_length(&text));
        self.write(style, |out| escape::write_text(out, &text))
    }

    pub fn flush(&mut self) -> Result<()> {
        let unfinished = std::mem::take(&mut self.unfinished);
        self.write(PLAIN, |out| escape::write_text(out, &unfinished).and_then(|()| out.flush()))
    }

    /// Says something on standard error, after the results so far.
    pub fn note(&mut self, text: impl Display) -> Result<()> {
        if self.has_notes {
            return self.line(text);
        }
        self.flush()?;
        stderr_line(&text.to_string());
        Ok(())
    }

    pub fn warn(&mut self, text: impl Display) -> Result<()> {
        if self.has_notes {
            return self.styled(YELLOW.bold(), "warning: ").and_then(|()| self.line(text));
        }
        self.flush()?;
        labelled(YELLOW, "warning", &text.to_string());
        Ok(())
    }

    fn write(
        &mut self,
        style: Style,
        write: impl FnOnce(&mut Writer) -> io::Result<()>,
    ) -> Result<()> {
        let out = &mut self.writer;
        let written = if self.colour {
            write!(out, "{style}").and_then(|()| write(out)).and_then(|()| write!(out, "{style:#}"))
        } else {
            write(out)
        };
        self.closed |= matches!(&written, Err(error) if error.kind() == io::ErrorKind::BrokenPipe);
        written.context(|| "cannot write to standard output")
    }
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Vec<u8>>>);

impl Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn error(error: &Error) {
    labelled(RED, "error", error.cause());
    super::verdict::explain(error);
    if let Some(next_step) = error.next_step() {
        labelled(CYAN, "hint", next_step);
    }
}

pub fn stderr_line(text: &str) {
    write_stderr(&format!("{}\n", Printable(text.as_bytes())));
}

pub fn stderr_json(value: &impl Serialize) {
    let mut line = Vec::new();
    if escape::write_json(&mut line, value).is_ok() {
        write_stderr(&format!("{}\n", String::from_utf8_lossy(&line)));
    }
}

fn labelled(style: Style, label: &str, text: &str) {
    let style = if io::stderr().is_terminal() && colour_allowed() { style.bold() } else { PLAIN };
    write_stderr(&format!("{style}{label}:{style:#} {}\n", Printable(text.as_bytes())));
}

fn write_stderr(line: &str) {
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_all(line.as_bytes());
}

fn colour_allowed() -> bool {
    env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && env::var_os("TERM").is_none_or(|terminal| terminal != "dumb")
}
