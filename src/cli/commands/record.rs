//! `wardfs record`

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};

use crate::api::Append;
use crate::audit::{Given, MAX_BATCH_BYTES, MAX_BATCH_EVENTS, bad_line};
use crate::cli::output::PLAIN;
use crate::cli::{Context, Exit};
use crate::client::Part;
use crate::error::{Context as _, Error, Result};
use crate::workspace::on_line;

const PAUSE_MILLIS: u8 = 100;
/// How long a batch may gather from a pipe that trickles without ever pausing.
const OLDEST: Duration = Duration::from_secs(1);

const EXAMPLES: &str = r#"A line needs only a type. It may have payload, metadata, actor, task_id, step, parent_event_id and
outcome. A batch is recorded whole or not at all; it ends when the input ends or pauses.

Examples:
  echo '{"type":"prompt","payload":{"text":"Update the quote"}}' | wardfs record
  echo '{"type":"tool_call","payload":{"tool":"bash"}}' | wardfs record
  echo '{"type":"tool_result","metadata":{"latency_ms":40}}' | wardfs record
  echo '{"type":"correction","parent_event_id":17,"payload":{"tool":"sh"}}' | wardfs record"#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Make all of the input one batch, however long it pauses
    #[arg(long)]
    whole: bool,

    /// Record each line at once, for a caller that waits for the answer
    #[arg(long, conflicts_with = "whole")]
    each: bool,

    /// Do not print the stored events
    #[arg(short, long)]
    quiet: bool,
}

pub fn run(args: Args, context: &mut Context) -> Result<Exit> {
    let mut input = Input::new(File::from(io::stdin().as_fd().try_clone_to_owned()?));
    input.check_ahead(&args)?;
    let mut client = context.client()?;
    let is_quiet = args.quiet;
    for (lines_before, lines) in input.read_ahead(args)? {
        let already = |error: Error| match lines_before {
            0 => error,
            lines => {
                let hint = error.next_step().map_or(String::new(), |hint| format!("{hint}; "));
                error
                    .hint(format!("{hint}lines 1 to {lines} are recorded"))
                    .detail("lines_recorded", lines)
            }
        };
        let (target, lines) = (context.target(), lines.map_err(already)?);
        // A reader that has gone is no reason to lose events.
        let echo = !is_quiet && !context.out.is_closed();
        let out = &mut context.out;
        let print = |part: Part<()>| {
            let Part::Bytes(lines) = part else { return Ok(()) };
            let printed = out.contents(PLAIN, lines).and_then(|()| out.flush());
            if out.is_closed() { Ok(()) } else { printed }
        };
        client.stream(Append { target, lines, lines_before, echo }, print).map_err(already)?;
    }
    Ok(Exit::Done)
}

struct Input {
    reader: BufReader<File>,
    /// How many were put in batches.
    lines: u64,
    /// The next one, as far as it has come.
    line: Vec<u8>,
    has_ended: bool,
}

impl Input {
    fn new(file: File) -> Self {
        let reader = BufReader::with_capacity(256 << 10, file);
        Self { reader, lines: 0, line: Vec::new(), has_ended: false }
    }

    fn is_spent(&self) -> bool {
        self.has_ended && self.line.is_empty()
    }

    /// Each batch with the number of lines before it. The next gathers while one is recorded.
    fn read_ahead(mut self, args: Args) -> Result<Receiver<(u64, Result<String>)>> {
        let (sender, batches) = sync_channel(0);
        let read = move || {
            while !self.is_spent() && sender.send((self.lines, self.batch(&args))).is_ok() {}
        };
        crate::threads::spawn("input", read).map(|_| batches)
    }

    /// A file that takes several batches is read twice, so that a bad line keeps all of it out.
    fn check_ahead(&mut self, args: &Args) -> Result<()> {
        if args.each || !self.reader.get_ref().metadata()?.is_file() {
            return Ok(());
        }
        let start = self.reader.stream_position()?;
        while !self.is_spent() {
            let (before, batch) = (self.lines, self.batch(args)?);
            if before == 0 && self.is_spent() {
                break;
            }
            for (number, line) in (before + 1..).zip(batch.lines()) {
                Given::parse(line, &|_| None).map_err(|error| on_line(number, error))?;
            }
        }
        (self.lines, self.has_ended) = (0, false);
        Ok(self.reader.seek(io::SeekFrom::Start(start)).map(drop)?)
    }

    fn batch(&mut self, args: &Args) -> Result<String> {
        let (mut batch, mut count, mut began) = (String::new(), 0, None::<Instant>);
        while self.complete_line(began.filter(|_| !args.whole))? {
            let refuse = |cause: &str| on_line(self.lines + 1, bad_line(cause));
            if count == MAX_BATCH_EVENTS || batch.len() + self.line.len() > MAX_BATCH_BYTES {
                match count {
                    0 => return Err(refuse("it is longer than 16 MiB")),
                    _ if args.whole => return Err(refuse("a batch holds 100,000 lines or 16 MiB")),
                    _ => break,
                }
            }
            batch.push_str(str::from_utf8(&self.line).map_err(|_| refuse("it is not UTF-8"))?);
            self.line.clear();
            (count, self.lines) = (count + 1, self.lines + 1);
            began.get_or_insert_with(Instant::now);
            if args.each {
                break;
            }
        }
        Ok(batch)
    }

    /// False at the end of the input, and when a batch that `began` then should wait no longer.
    fn complete_line(&mut self, began: Option<Instant>) -> Result<bool> {
        while !(self.has_ended || self.line.ends_with(b"\n") || self.line.len() > MAX_BATCH_BYTES) {
            if let Some(began) = began.filter(|_| self.reader.buffer().is_empty()) {
                let patience = if began.elapsed() < OLDEST { PAUSE_MILLIS } else { 0 };
                let mut input = [PollFd::new(self.reader.get_ref().as_fd(), PollFlags::POLLIN)];
                if poll(&mut input, patience)? == 0 {
                    return Ok(false);
                }
            }
            let ready = self.reader.fill_buf().context(|| "cannot read standard input")?.len();
            self.reader.by_ref().take(ready as u64).read_until(b'\n', &mut self.line)?;
            self.has_ended = ready == 0;
        }
        Ok(!self.line.is_empty())
    }
}
