use std::fs;
use std::path::PathBuf;

use fastrand::Rng;
use tempfile::TempDir;

use super::*;
use crate::audit::{Actor, Event, Outcome, Payload};
use crate::mutation::fuzz;
use crate::store::{
    ContentIs, Edit, Effects, Ino, Inode, InodeVersion, Link, Time, Transaction, TreeId,
};

/// A record, the pid that made it, and its data.
type Entry = (Record, u32, Vec<u8>);

struct Fixture {
    home: Home,
    packs: Packs,
    rng: Rng,
    written: Vec<Entry>,
    /// Where each record ends.
    ends: Vec<Position>,
    _dir: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::new(dir.path());
        [home.journal(), home.packs()].iter().for_each(|dir| fs::create_dir(dir).unwrap());
        let (packs, rng) = (Packs::open(&home).unwrap(), Rng::with_seed(3));
        Self { home, packs, rng, written: Vec::new(), ends: Vec::new(), _dir: dir }
    }

    /// Starts a segment after `end`, with a record for each length of data.
    fn write(&mut self, end: Position, lengths: &[usize]) -> Position {
        let unsynced = Unsynced::default();
        let mut writer = JournalWriter::start(segments(&self.home), end, &unsynced).unwrap();
        for pair in lengths.chunks(2) {
            let actor = Actor { pid: self.rng.u32(..), ..Actor::default() };
            let origin = Arc::new(Origin { actor, ..Origin::default() });
            for &length in pair {
                let mut data = vec![0; length];
                self.rng.fill(&mut data);
                let record = record(self.written.len() as u64, length as u64);
                writer
                    .append(&record, &origin, (&data, Medium::Disk), &self.packs, &unsynced)
                    .unwrap();
                self.written.push((record, origin.actor.pid, data));
                self.ends.push(writer.position());
            }
        }
        writer.position()
    }

    fn segment(&self, number: u32) -> PathBuf {
        self.home.journal().join(format!("{number:08}.log"))
    }

    fn replay(&self) -> (Vec<Entry>, Position) {
        self.try_replay().unwrap()
    }

    /// Makes the first segment one whole frame, and then a tail that is no frame.
    fn write_frame(&self, body: &[u8]) {
        let (length, crc) = (body.len() as u32, checksum(HEADER_LENGTH, body));
        let frame = [&length.to_le_bytes(), &crc.to_le_bytes(), body, body].concat();
        segments(&self.home).open(1).unwrap().file.write_all_at(&frame, HEADER_LENGTH).unwrap();
    }

    fn try_replay(&self) -> Result<(Vec<Entry>, Position)> {
        let mut entries = Vec::new();
        let apply = |record: Record, origin: Arc<Origin>, source| {
            let mut data = Vec::new();
            if let (Some(edit), Source::Journal(file, at) | Source::Pack(file, at)) =
                (&record.edit, source)
            {
                data.resize(edit.range.end.saturating_sub(edit.range.start) as usize, 0);
                file.read(at, &mut data)?;
            }
            entries.push((record, origin.actor.pid, data));
            Ok(())
        };
        let (series, unsynced) = (segments(&self.home), Unsynced::default());
        let end = replay(&series, Position::default(), &[], &self.packs, &unsynced, apply)?;
        Ok((entries, end))
    }

    /// Asserts that replay gives exactly the records that end at or before a place.
    #[track_caller]
    fn assert_replays_up_to(&self, segment: u32, offset: usize) {
        let is_whole = |end: &Position| (end.segment, end.offset) <= (segment, offset as u64);
        let whole = self.ends.partition_point(is_whole);
        assert!(self.replay().0 == self.written[..whole], "segment {segment}, byte {offset}");
    }
}

fn record(seq: u64, length: u64) -> Record {
    let (ino, time) = (Ino(seq + 2), Time::new(seq as i64, 5));
    let edit = Edit {
        ino,
        range: 7..7 + length,
        size: 7 + length,
        allocated: length,
        time,
        copy_of: None,
    };
    let mut inode = Inode::new(libc::S_IFLNK, 1, 2, time);
    inode.edit_extra(|extra| extra.target = "target".into());
    let effects = Effects {
        inodes: vec![InodeVersion { ino, inode, content: ContentIs::Given }],
        entries: vec![(Link::new(Ino::TOP, b"name"), Some(ino))],
        ..Effects::default()
    };
    let payload = Payload::at("name".into()).with("mode", "0777");
    let event = Event::new(seq, 9, "symlink", Outcome::Ok, payload);
    let transaction = (length == 0).then_some(Transaction { event, effects });
    Record { tree: TreeId(1), edit: (length > 0).then_some(edit), transaction }
}

fn three_segments() -> Fixture {
    let mut fixture = Fixture::new();
    let end = fixture.write(Position::default(), &[0, 9, 1]);
    let end = fixture.write(end, &[CHUNK, 20, 0]);
    fixture.write(end, &[3]);
    fixture
}

#[test]
fn a_cut_anywhere_leaves_the_records_before_it_and_none_of_a_later_segment() {
    let fixture = three_segments();
    for number in 1..=3 {
        let whole = fs::read(fixture.segment(number)).unwrap();
        for length in 0..=whole.len() {
            fs::write(fixture.segment(number), &whole[..length]).unwrap();
            let is_whole = length == whole.len();
            fixture.assert_replays_up_to(if is_whole { u32::MAX } else { number }, length);
        }
    }
}

#[test]
fn a_flipped_bit_anywhere_leaves_the_records_before_it() {
    let fixture = three_segments();
    for number in 1..=3 {
        let file = segments(&fixture.home).open(number).unwrap();
        for (at, byte) in fs::read(fixture.segment(number)).unwrap().into_iter().enumerate() {
            for bit in 0..8 {
                file.file.write_all_at(&[byte ^ 1 << bit], at as u64).unwrap();
                fixture.assert_replays_up_to(number, at);
            }
            file.file.write_all_at(&[byte], at as u64).unwrap();
        }
    }
}

#[test]
fn replay_stops_at_a_large_write_that_its_pack_lost() {
    let fixture = three_segments();
    let pack = fixture.packs.get(1).unwrap();
    pack.file.write_all_at(&[0; 512], 4096).unwrap();
    fixture.assert_replays_up_to(2, 0);
    pack.file.set_len(100).unwrap();
    fixture.assert_replays_up_to(2, 0);
}

#[test]
fn records_written_after_a_recovery_follow_those_that_it_kept() {
    let mut fixture = three_segments();
    let torn = segments(&fixture.home).open(1).unwrap();
    torn.file.set_len(fixture.ends[2].offset - 1).unwrap();
    let (kept, end) = fixture.replay();
    assert_eq!(kept.len(), 2);
    fixture.written = kept;
    fixture.write(end, &[0, 4]);
    assert_eq!(fixture.replay().0, fixture.written);
}

/// The checksum is made to fit, or no mutation would get past it.
#[test]
fn fuzz_frames() {
    let mut fixture = Fixture::new();
    let mut samples = Vec::new();
    for (number, length) in (1..).zip([0, 30, CHUNK]) {
        fixture.write(Position::default(), &[length]);
        let segment = fs::read(fixture.segment(number)).unwrap();
        samples.push(segment[HEADER_LENGTH as usize + FRAME_HEADER..].to_vec());
    }
    (2..=3).for_each(|number| fs::remove_file(fixture.segment(number)).unwrap());
    fuzz(&samples, |body| {
        fixture.write_frame(body);
        let Ok((entries, end)) = fixture.try_replay() else { return false };
        let replayed = entries.len() * (FRAME_HEADER + body.len());
        assert_eq!(end.offset, HEADER_LENGTH + replayed as u64);
        !entries.is_empty()
    });
}

#[test]
fn a_whole_frame_that_is_unreadable_is_no_torn_tail() {
    let mut fixture = Fixture::new();
    fixture.write(Position::default(), &[]);
    fixture.write_frame(&[0xFF; 9]);
    assert_eq!(fixture.try_replay().unwrap_err().reason(), Reason::StoreFormat);
}
