//! Finds the model and its token use in a harness's transcript, since no hook's input has them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde_json::Value;

use crate::api::{ModelCall, Tokens};

/// It is read at every tool call, so what is new is near the end.
const TAIL_BYTES: u64 = 256 << 10;
const MOST_CALLS: usize = 8;

/// Where a line of JSON keeps each thing.
pub struct Transcript {
    /// What the line of a model call holds.
    pub mark: &'static str,
    pub id: &'static str,
    pub model: &'static str,
    pub usage: &'static str,
    pub input: &'static [&'static str],
    pub output: &'static [&'static str],
    pub cached: &'static str,
}

impl Transcript {
    /// Oldest first. A call may have several lines, of which the last counts.
    pub fn last_calls(&self, path: &Path) -> Vec<ModelCall> {
        let (tail, mut calls) = (tail(path).unwrap_or_default(), Vec::<ModelCall>::new());
        let tail = String::from_utf8_lossy(&tail);
        let lines = tail.lines().rev().filter(|line| line.contains(self.mark));
        for call in lines.filter_map(|line| self.call(&serde_json::from_str(line).ok()?)) {
            if calls.iter().all(|later| later.id != call.id) {
                calls.push(call);
            }
            if calls.len() == MOST_CALLS {
                break;
            }
        }
        calls.reverse();
        calls
    }

    fn call(&self, line: &Value) -> Option<ModelCall> {
        let text = |pointer| line.pointer(pointer)?.as_str();
        let usage = line.pointer(self.usage).filter(|usage| usage.is_object())?;
        let sum = |keys: &[&str]| {
            keys.iter().filter_map(|key| usage[key].as_u64()).fold(0, u64::saturating_add)
        };
        let (input, output, cached) = (sum(self.input), sum(self.output), sum(&[self.cached]));
        Some(ModelCall {
            id: text(self.id)?.to_owned(),
            at: text("/timestamp").and_then(|time| time.parse().ok()),
            model: text(self.model).map(str::to_owned),
            tokens: Tokens { input, output, cached },
            cost: None,
        })
    }
}

fn tail(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let length = file.metadata()?.len();
    file.seek(SeekFrom::Start(length.saturating_sub(TAIL_BYTES)))?;
    let mut bytes = Vec::with_capacity(length.min(TAIL_BYTES) as usize);
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
