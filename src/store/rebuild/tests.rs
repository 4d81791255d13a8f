use std::collections::BTreeSet;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use fastrand::Rng;
use tempfile::TempDir;

use super::*;
use crate::home::Home;
use crate::mutation::fuzz;
use crate::store::chunks::decode;
use crate::store::files::Unsynced;
use crate::store::packs::{PackWriter, Packs};
use crate::store::{Database, MAX_FILE_SIZE, put_piece};

const PIECE: u64 = CHUNK as u64;

struct Fixture {
    chunks: Chunks,
    writer: PackWriter,
    _dir: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::new(dir.path());
        std::fs::create_dir(home.packs()).unwrap();
        let database = Arc::new(Database::open(&home.database()).unwrap());
        let chunks = Chunks::new(database, Packs::open(&home).unwrap());
        Self { chunks, writer: PackWriter::default(), _dir: dir }
    }

    fn source(&mut self, data: &[u8]) -> Source {
        let (file, at) =
            self.writer.append(&self.chunks.packs, data, &Unsynced::default()).unwrap();
        if data.len() < CHUNK { Source::Journal(file, at) } else { Source::Pack(file, at) }
    }

    /// The content that an import makes of the same bytes.
    fn imported(&self, file: &Plain) -> Content {
        if file.size <= PIECE {
            return Content::put_small(&self.chunks, &file.read(0..PIECE)).unwrap();
        }
        let piece = |index| put_piece(&self.chunks, &file.read(index * PIECE..(index + 1) * PIECE));
        let pieces = file.written_pieces().into_iter().map(|index| (index, piece(index).unwrap()));
        let pieces = pieces.filter(|(_, digest)| *digest != Digest::HOLE).collect();
        Content::from_pieces(&self.chunks, file.size, pieces).unwrap()
    }
}

/// A file as the list of what was done to it. A range without bytes was zeroed.
#[derive(Default)]
struct Plain {
    size: u64,
    edits: Vec<(Range<u64>, Option<Vec<u8>>)>,
}

impl Plain {
    fn read(&self, range: Range<u64>) -> Vec<u8> {
        let mut bytes = vec![0; range.end.min(self.size).saturating_sub(range.start) as usize];
        for (edit, data) in &self.edits {
            let (from, to) = (edit.start.max(range.start), edit.end.min(range.end).min(self.size));
            if from < to {
                let part = &mut bytes[(from - range.start) as usize..(to - range.start) as usize];
                let zeros = vec![0; part.len()];
                let data = data.as_ref().map_or(&zeros[..], |d| &d[(from - edit.start) as usize..]);
                part.copy_from_slice(&data[..part.len()]);
            }
        }
        bytes
    }

    fn written_pieces(&self) -> BTreeSet<u64> {
        let writes = self.edits.iter().filter(|(_, data)| data.is_some());
        writes.flat_map(|(range, _)| range.start / PIECE..range.end.div_ceil(PIECE)).collect()
    }
}

/// Near a place where a tree of up to `levels` changes its shape.
fn offset(rng: &mut Rng, levels: u32) -> u64 {
    let boundary = span(rng.u32(..=levels)) * rng.u64(..3);
    let jitter = rng.choice([0, 0, 1, 100, 70_000]).unwrap();
    boundary.saturating_add_signed(rng.i64(-jitter..=jitter))
}

fn edit(rng: &mut Rng, levels: u32, fixture: &mut Fixture, draft: &mut Draft, file: &mut Plain) {
    let at = offset(rng, levels);
    match rng.u8(..5) {
        0 => {
            file.edits.push((at..u64::MAX, None));
            file.size = at;
            draft.edit(0..0, Source::Zeros, at);
        }
        1 => {
            let hole = at.min(file.size)..(at + offset(rng, levels)).min(file.size);
            file.edits.push((hole.clone(), None));
            draft.edit(hole, Source::Zeros, file.size);
        }
        _ => {
            let mut data = vec![0; rng.choice([1, 100, 100, 5000, CHUNK, CHUNK + 9]).unwrap()];
            let filled = if rng.bool() { data.len() } else { rng.usize(..data.len()) };
            rng.fill(&mut data[..filled]);
            let range = at..at + data.len() as u64;
            file.size = file.size.max(range.end);
            draft.edit(range.clone(), fixture.source(&data), file.size);
            file.edits.push((range, Some(data)));
        }
    }
}

#[track_caller]
fn assert_reads_as(chunks: &Chunks, draft: &Draft, file: &Plain, from: u64, seed: u64) {
    assert_eq!(draft.size(), file.size, "seed {seed}");
    let mut runs = Vec::new();
    let note = |run| {
        runs.push(run);
        ControlFlow::<()>::Continue(())
    };
    draft.walk_data(chunks, from..u64::MAX, note).unwrap();
    assert!(runs.is_sorted_by(|a, b| a.end <= b.start), "seed {seed}: {runs:?}");
    let pieces = file.written_pieces();
    let was_written = |run: &Range<u64>| pieces.contains(&(run.start / PIECE)) || run.end <= PIECE;
    let fits = |run: &Range<u64>| from <= run.start && run.start < run.end && run.end <= file.size;
    assert!(runs.iter().all(|run| fits(run) && was_written(run)), "seed {seed}: {runs:?}");

    for start in pieces.iter().map(|index| index * PIECE).chain([from]) {
        let mut bytes = file.read(start..start + PIECE);
        assert!(draft.read(chunks, start, CHUNK).unwrap() == bytes, "seed {seed}, at {start}");
        for run in runs.iter().chain([&(0..from)]) {
            let within = |at: u64| at.saturating_sub(start).min(bytes.len() as u64) as usize;
            let (from, to) = (within(run.start), within(run.end));
            bytes[from..to].copy_from_slice(&vec![0; to - from]);
        }
        assert!(bytes == vec![0; bytes.len()], "seed {seed}: data in a hole at {start}");
    }
}

#[test]
fn equal_bytes_give_equal_content_whatever_their_history() {
    let mut fixture = Fixture::new();
    for seed in 0..120 {
        let (mut rng, levels) = (Rng::with_seed(seed), seed as u32 % 4);
        let (mut draft, mut file) = (Draft::new(Content::default()), Plain::default());
        // As in the daemon, the draft takes a new base only some edits after it was made.
        let mut stored = None;
        for _ in 0..12 {
            edit(&mut rng, levels, &mut fixture, &mut draft, &mut file);
            if let Some((content, edits)) = stored.take_if(|_| rng.bool()) {
                draft.rebase(content, edits);
            }
            if rng.bool() {
                let content = rebuild(&fixture.chunks, &draft).unwrap();
                assert_eq!(content, fixture.imported(&file), "seed {seed}");
                stored = Some((content, draft.edits()));
            }
            let from = if rng.bool() { 0 } else { offset(&mut rng, levels) };
            assert_reads_as(&fixture.chunks, &draft, &file, from, seed);
        }
    }
}

#[test]
fn a_write_that_several_threads_hash_gives_the_content_of_an_import() {
    let (mut fixture, mut rng) = (Fixture::new(), Rng::with_seed(1));
    let (mut draft, mut file) = (Draft::new(Content::default()), Plain::default());
    // It crosses from one branch to the next, and has equal pieces that threads may race for.
    let mut data = vec![7; 4 << 20];
    rng.fill(&mut data[1 << 20..3 << 20]);
    let range = span(1) - (2 << 20) - 5..span(1) + (2 << 20) - 5;
    file.size = range.end;
    // The first half is copied out of the journal, and the second stays where it lies.
    let (small, large) = data.split_at(2 << 20);
    let mut at = range.start;
    for write in small.chunks(4096).chain([large]) {
        draft.edit(at..at + write.len() as u64, fixture.source(write), file.size);
        at += write.len() as u64;
    }
    file.edits.push((range, Some(data)));

    let content = rebuild(&fixture.chunks, &draft).unwrap();
    assert_reads_as(&fixture.chunks, &Draft::new(content), &file, 0, 1);
    assert_eq!(content, fixture.imported(&file));
}

#[test]
fn a_growing_chunk_keeps_its_place_and_is_named_by_all_its_bytes() {
    let fixture = Fixture::new();
    let (chunks, text) = (&fixture.chunks, Vec::from_iter(0..=255));
    let grow = |shorter: &Digest, bytes: &[u8]| {
        let digest = chunks.put_longer(shorter, bytes).unwrap();
        assert_eq!((digest, &chunks.get(&digest).unwrap()[..]), (Digest::of(bytes), bytes));
        (digest, chunks.locate(&digest).unwrap().unwrap().offset)
    };
    let (mut digest, place) = grow(&Digest::HOLE, &text[..1]);
    for length in [2, 63, 63, 64, 65, 200] {
        let (longer, offset) = grow(&digest, &text[..length]);
        assert_eq!(offset, place);
        digest = longer;
    }
    assert_ne!(grow(&digest, &text[1..]).1, place);
    assert_eq!(chunks.get(&digest).unwrap(), text[..200]);
}

#[test]
fn the_largest_sparse_file_stores_one_path_for_each_write() {
    let mut fixture = Fixture::new();
    let mut draft = Draft::new(Content::default());
    draft.edit(0..5, fixture.source(b"first"), 5);
    draft.edit(MAX_FILE_SIZE - 4..MAX_FILE_SIZE, fixture.source(b"last"), MAX_FILE_SIZE);
    let chunks = &fixture.chunks;
    let mut draft = Draft::new(rebuild(chunks, &draft).unwrap());
    assert_eq!(chunks.unsaved().len(), 1 + 2 * 4);
    assert_eq!(draft.read(chunks, MAX_FILE_SIZE - 6, 99).unwrap(), b"\0\0last");

    draft.edit(5..MAX_FILE_SIZE, Source::Zeros, MAX_FILE_SIZE);
    let mut draft = Draft::new(rebuild(chunks, &draft).unwrap());
    assert_eq!(chunks.unsaved().len(), 2 + 2 * 4);
    draft.edit(0..0, Source::Zeros, 5);
    assert_eq!(rebuild(chunks, &draft).unwrap(), Content { size: 5, root: Digest::of(b"first") });
}

/// The first byte is the encoding.
#[test]
fn fuzz_chunks() {
    let texts = [b"fn main() {}\n".repeat(40), vec![7; CHUNK], Vec::from_iter(0..=255)];
    let samples = texts.map(|text| [vec![1], lz4_flex::block::compress(&text)].concat());
    fuzz(&samples, |input| {
        let Some((encoding, stored)) = input.split_first() else { return false };
        match decode(stored.to_vec(), *encoding) {
            Ok(bytes) => assert!(bytes.len() <= CHUNK),
            Err(error) => assert_eq!(error.reason(), Reason::Damaged),
        }
        *encoding == 1 && decode(stored.to_vec(), 1).is_ok()
    });
}

/// The first byte picks the depth; the rest is the root's chunk.
#[test]
fn fuzz_branches() {
    let start = || {
        let fixture = Fixture::new();
        let leaf = fixture.chunks.put(b"leaf").unwrap();
        let branch = content::put_branch(&fixture.chunks, &[leaf, Digest::HOLE, leaf]).unwrap();
        (fixture, leaf, branch)
    };
    let (mut fixture, leaf, branch) = start();
    let samples = [(0, leaf), (1, branch)]
        .map(|(level, child)| [&[level][..], &child.0, &Digest::HOLE.0, &child.0].concat());
    let mut runs = 0;
    fuzz(&samples, |input| {
        let [level, root @ ..] = input else { return false };
        runs += 1;
        if runs % 10_000 == 0 {
            fixture = start().0;
        }
        let (chunks, step) = (&fixture.chunks, span(u32::from(level % 4)));
        let root = Content::put_small(chunks, root).unwrap().root;
        let mut draft = Draft::new(Content { size: 3 * step, root });
        let read = draft.read(chunks, 2 * step - 2, 8).map(|bytes| assert_eq!(bytes.len(), 8));
        let walked = draft.walk_data(chunks, 1..u64::MAX, |_| ControlFlow::<()>::Continue(()));
        for error in [read.as_ref().err(), walked.as_ref().err()].into_iter().flatten() {
            assert_eq!(error.reason(), Reason::Damaged);
        }
        draft.edit(1..2, Source::Zeros, 2 * step);
        assert_eq!(rebuild(chunks, &draft).unwrap().size, 2 * step);
        walked.is_ok()
    });
}
