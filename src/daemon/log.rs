//! The daemon's own log: a file of bounded size, and one older generation.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use tracing_subscriber::fmt::writer::MakeWriterExt;

use crate::home::Home;

const MAX_BYTES: u64 = 1 << 20;

/// Opened for each line, which is rare, so that a full disk or a deleted log does no lasting harm.
struct LogFile(PathBuf);

impl Write for LogFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.0.metadata().is_ok_and(|log| log.len() + line.len() as u64 > MAX_BYTES) {
            fs::rename(&self.0, self.0.with_extension("log.1"))?;
        }
        File::options().create(true).append(true).open(&self.0)?.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Standard error gets each line too; only a service has one.
pub fn start(home: &Home) {
    tracing_subscriber::fmt()
        .with_writer(io::stderr.and(Mutex::new(LogFile(home.log()))))
        .log_internal_errors(false)
        .with_target(false)
        .init();
    // After a panic, memory may disagree with the journal. Recovery is safe; going on is not.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("{panic}");
        std::process::abort();
    }));
}
