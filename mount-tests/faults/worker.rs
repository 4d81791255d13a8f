//! Random changes to one directory of a mount, noted outside it, and the check of what survived.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Instant;

use fastrand::Rng;

use crate::harness::{Event, Sandbox, names, noise};

const PAGE: usize = 4096;
const FILES: u8 = 6;
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| noise(0, 1 << 20));

type Files = BTreeMap<u8, Vec<u8>>;

/// Each changes the tree in one request, so it is there whole or not at all.
#[derive(Clone, Copy)]
enum Step {
    Create(u8),
    Write { file: u8, offset: usize, bytes: &'static [u8], keep_open: bool },
    Truncate(u8, usize),
    Rename(u8, u8),
    Unlink(u8),
    Sync(u8),
}

impl Step {
    fn apply(self, files: &mut Files) {
        match self {
            Self::Create(file) => drop(files.insert(file, Vec::new())),
            Self::Write { file, offset, bytes, .. } => {
                let (content, end) = (files.get_mut(&file).unwrap(), offset + bytes.len());
                content.extend_from_slice(&vec![0; end.saturating_sub(content.len())]);
                content[offset..end].copy_from_slice(bytes);
            }
            Self::Truncate(file, size) => files.get_mut(&file).unwrap().truncate(size),
            Self::Rename(from, to) => drop(files.remove(&from).map(|it| files.insert(to, it))),
            Self::Unlink(file) => drop(files.remove(&file)),
            Self::Sync(_) => {}
        }
    }

    /// Its own event. Writes share theirs.
    fn event(self) -> Option<(&'static str, u8)> {
        match self {
            Self::Create(file) => Some(("create", file)),
            Self::Truncate(file, _) => Some(("truncate", file)),
            Self::Rename(from, _) => Some(("rename", from)),
            Self::Unlink(file) => Some(("unlink", file)),
            Self::Write { .. } | Self::Sync(_) => None,
        }
    }
}

pub struct Worker {
    name: &'static str,
    dir: PathBuf,
    rng: Rng,
    /// As they were before the first step, and as they are now.
    start: Files,
    files: Files,
    open: HashMap<u8, File>,
    steps: Vec<Step>,
    /// When each step returned. The one that failed has no time.
    pub acknowledged: Vec<Instant>,
    /// How many steps an `fsync` has covered.
    pub synced: usize,
}

impl Worker {
    /// Works in the mount's directory `name`, which exists.
    pub fn new(ward: &Sandbox, name: &'static str, seed: u64) -> Self {
        let dir = ward.mnt.join(name);
        let (files, rng) = (read(&dir), Rng::with_seed(seed));
        let (open, steps, acknowledged, synced) = Default::default();
        Self { name, dir, rng, start: files.clone(), files, open, steps, acknowledged, synced }
    }

    /// Takes one step, which is an `fsync` once in `sync_every` times.
    pub fn step(&mut self, sync_every: u32) -> io::Result<()> {
        let step = self.choose(sync_every);
        self.steps.push(step);
        self.perform(step).inspect_err(|_| self.open.clear())?;
        self.acknowledged.push(Instant::now());
        step.apply(&mut self.files);
        if matches!(step, Step::Sync(_)) {
            self.synced = self.steps.len();
        }
        Ok(())
    }

    pub fn until_it_fails(&mut self, sync_every: u32) -> io::Error {
        std::iter::repeat_with(|| self.step(sync_every)).find_map(Result::err).unwrap()
    }

    fn choose(&mut self, sync_every: u32) -> Step {
        let rng = &mut self.rng;
        let file = rng.u8(..FILES);
        let Some(size) = self.files.get(&file).map(Vec::len) else { return Step::Create(file) };
        // The kernel splits a write that starts within one page and reaches the next.
        let (page, within) = (rng.usize(..=(size / PAGE + 1).min(40)) * PAGE, rng.usize(..PAGE));
        let (offset, length) = match rng.u8(..20) {
            _ if rng.u32(..sync_every) == 0 => return Step::Sync(file),
            0 => return Step::Unlink(file),
            1 | 2 => return Step::Rename(file, (file + rng.u8(1..FILES)) % FILES),
            3 if size > 0 => return Step::Truncate(file, rng.usize(..size)),
            4 | 5 => (page, rng.usize(64 << 10..160 << 10)),
            6..9 => (page, rng.usize(1..20_000)),
            _ => (page + within, rng.usize(1..=PAGE - within)),
        };
        let bytes = &NOISE[rng.usize(..NOISE.len() - length)..][..length];
        Step::Write { file, offset, bytes, keep_open: file < 2 || rng.bool() }
    }

    fn perform(&mut self, step: Step) -> io::Result<()> {
        let path = |file: u8| self.dir.join(file.to_string());
        let open = |file| File::options().write(true).open(path(file));
        match step {
            Step::Create(file) => drop(self.open.insert(file, File::create_new(path(file))?)),
            Step::Write { file, offset, bytes, keep_open } => {
                let handle = self.open.remove(&file).map_or_else(|| open(file), Ok)?;
                handle.write_all_at(bytes, offset as u64)?;
                self.open.extend(keep_open.then_some((file, handle)));
            }
            Step::Truncate(file, size) => open(file)?.set_len(size as u64)?,
            Step::Rename(from, to) => {
                fs::rename(path(from), path(to))?;
                self.open.remove(&to);
                let moved = self.open.remove(&from);
                self.open.extend(moved.map(|handle| (to, handle)));
            }
            Step::Unlink(file) => {
                fs::remove_file(path(file))?;
                self.open.remove(&file);
            }
            Step::Sync(file) => open(file)?.sync_all()?,
        }
        Ok(())
    }

    /// Asserts that the directory and its `events` are both those of the first so many steps, no
    /// fewer than `at_least`, and returns how many.
    #[track_caller]
    pub fn survivors(mut self, events: &[Event], at_least: usize) -> usize {
        self.open.clear();
        let events = Vec::from_iter(events.iter().filter(|event| event.outcome == "ok"));
        let file_of = |event: &Event| -> Option<u8> {
            event.text("path").strip_prefix(self.name)?.strip_prefix('/')?.parse().ok()
        };
        let changes = events
            .iter()
            .filter(|e| ["create", "truncate", "rename", "unlink"].contains(&&*e.kind));
        let changes = Vec::from_iter(changes.filter_map(|e| Some((&*e.kind, file_of(e)?))));
        let bytes = |counts: &dyn Fn(&Event) -> bool| -> usize {
            let writes = events.iter().filter(|event| event.kind == "write" && counts(event));
            writes.map(|event| event.payload["bytes"].as_u64().unwrap() as usize).sum()
        };
        // Writes that were recovered for a deleted file have no path.
        let named = bytes(&|event| file_of(event).is_some());
        let recorded = named..=named + bytes(&|event| event.text("path").is_empty());

        let (found, mut files) = (read(&self.dir), self.start);
        let (mut expected, mut written) = (Vec::new(), 0);
        let (mut same_files, mut same_events) = (Vec::new(), Vec::new());
        for count in 0..=self.steps.len() {
            same_files.extend((files == found).then_some(count));
            same_events
                .extend((expected == changes && recorded.contains(&written)).then_some(count));
            let Some(&step) = self.steps.get(count) else { break };
            step.apply(&mut files);
            expected.extend(step.event());
            written += if let Step::Write { bytes, .. } = step { bytes.len() } else { 0 };
        }
        match same_files.iter().rfind(|count| same_events.contains(count)) {
            Some(&count) if count >= at_least => count,
            _ => panic!(
                "{at_least} of {} steps must survive, but the files are those after \
                 {same_files:?} and the events those after {same_events:?}",
                self.steps.len()
            ),
        }
    }
}

fn read(dir: &Path) -> Files {
    let file = |name: String| (name.parse().unwrap(), fs::read(dir.join(name)).unwrap());
    names(dir).into_iter().map(file).collect()
}

/// The events after `head`.
pub fn events_after(ward: &Sandbox, head: u64) -> Vec<Event> {
    ward.events(&["--since", &format!("@{head}"), "--type", "create,write,truncate,rename,unlink"])
}
