//! Numbered append-only files, which the journal and the packs are made of.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::error::{Context, Error, Reason, Result};

#[derive(Debug)]
pub struct DataFile {
    pub number: u32,
    pub file: File,
    unsynced: AtomicBool,
}

impl DataFile {
    fn new(number: u32, file: File) -> Arc<Self> {
        Arc::new(Self { number, file, unsynced: AtomicBool::new(false) })
    }

    pub fn write(
        self: &Arc<Self>,
        offset: u64,
        bytes: &[u8],
        unsynced: &Unsynced,
    ) -> io::Result<()> {
        self.file.write_all_at(bytes, offset).map(|()| unsynced.add(self))
    }

    /// Bytes that are missing, or that the disk cannot read, are damage.
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(buffer, offset).map_err(|error| match error.raw_os_error() {
            None | Some(libc::EIO) => {
                Error::new(Reason::Damaged, format!("stored bytes cannot be read: {error}"))
            }
            Some(_) => error.into(),
        })
    }
}

/// A directory of numbered files.
#[derive(Clone)]
pub struct Series {
    dir: PathBuf,
    extension: &'static str,
}

impl Series {
    pub fn new(dir: PathBuf, extension: &'static str) -> Self {
        Self { dir, extension }
    }

    fn path(&self, number: u32) -> PathBuf {
        self.dir.join(format!("{number:08}.{}", self.extension))
    }

    /// In ascending order.
    pub fn numbers(&self) -> io::Result<Vec<u32>> {
        let mut numbers = Vec::new();
        for entry in fs::read_dir(&self.dir)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == self.extension) {
                numbers
                    .extend(path.file_stem().and_then(|stem| stem.to_str()?.parse::<u32>().ok()));
            }
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    pub fn open(&self, number: u32) -> io::Result<Arc<DataFile>> {
        Ok(DataFile::new(number, File::options().read(true).write(true).open(self.path(number))?))
    }

    pub fn remove(&self, number: u32) -> io::Result<()> {
        fs::remove_file(self.path(number))
    }

    pub fn create(&self, number: u32, header: &[u8], unsynced: &Unsynced) -> io::Result<Appender> {
        let mut options = File::options();
        options.read(true).write(true).create_new(true).mode(0o600);
        let file = DataFile::new(number, options.open(self.path(number))?);
        let mut appender = Appender { file, length: 0 };
        let started = unsynced.add_dir(&self.dir).and_then(|()| appender.append(header, unsynced));
        started.inspect_err(|_| drop(self.remove(number)))?;
        Ok(appender)
    }
}

pub struct Appender {
    pub file: Arc<DataFile>,
    pub length: u64,
}

impl Appender {
    /// Returns where the bytes begin. After a failure none of them are there.
    pub fn append(&mut self, bytes: &[u8], unsynced: &Unsynced) -> io::Result<u64> {
        let offset = self.length;
        self.file
            .write(offset, bytes, unsynced)
            .inspect_err(|_| drop(self.file.file.set_len(offset)))?;
        self.length += bytes.len() as u64;
        Ok(offset)
    }
}

/// The files with bytes that a power loss could still take.
#[derive(Default)]
pub struct Unsynced {
    files: Mutex<Vec<Arc<DataFile>>>,
    /// Held while syncing. A failure is final: the kernel reports a lost write only once, so a
    /// second try would succeed and prove nothing.
    failure: Mutex<Option<Error>>,
}

impl Unsynced {
    pub fn add(&self, file: &Arc<DataFile>) {
        if !file.unsynced.swap(true, Ordering::SeqCst) {
            self.files.lock().push(file.clone());
        }
    }

    fn add_dir(&self, dir: &Path) -> io::Result<()> {
        self.add(&DataFile::new(0, File::open(dir)?));
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        let mut failure = self.failure.lock();
        let files = std::mem::take(&mut *self.files.lock());
        for file in files {
            file.unsynced.store(false, Ordering::SeqCst);
            if let Err(error) = file.file.sync_data().context(|| "the store's disk lost a write") {
                *failure = Some(error.hint("mend the disk, then unmount and run `wardfs stop`"));
            }
        }
        failure.clone().map_or(Ok(()), Err)
    }
}
