//! The record as a whole: written, read back, exported and tampered with.

mod given;
mod proof;
mod reading;
mod tampering;
mod writing;

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

use fastrand::Rng;
use rusqlite::Connection;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::path::RawPath;

const ALL: RangeInclusive<u64> = 0..=u64::MAX;

fn identity() -> Identity {
    Identity { id: "w1".into(), name: "销售".into() }
}

/// Holds each kind of character that JSON escapes, and some that UTF-8 and UTF-16 sort apart.
fn awkward_text(rng: &mut Rng) -> String {
    let letters: Vec<_> =
        "ab\"\\/%\0\x08\t\n\x0c\r\x1b\x7f\u{9b}\u{2028}é文\u{ff21}😀".chars().collect();
    (0..rng.usize(..6)).map(|_| letters[rng.usize(..letters.len())]).collect()
}

fn any_number(rng: &mut Rng) -> u64 {
    rng.u64(..) >> rng.u32(..64)
}

fn any_path(rng: &mut Rng) -> RawPath {
    let names: [&[u8]; 7] = [b"src", b"sr", b"a b", b"100%", b"\xFF\n", "文".as_bytes(), b"x.rs"];
    (0..rng.usize(..4)).fold(RawPath::default(), |path, _| path.join(names[rng.usize(..7)]))
}

fn any_json(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(..if depth == 0 { 5 } else { 7 }) {
        0 => Value::Null,
        1 => f64::from_bits(rng.u64(..)).into(),
        2 => (any_number(rng) as f64).into(),
        3 => (rng.i64(..) >> rng.u32(..64)).into(),
        4 => awkward_text(rng).into(),
        5 => (0..rng.usize(..3)).map(|_| any_json(rng, depth - 1)).collect(),
        _ => (0..rng.usize(..4)).map(|_| (awkward_text(rng), any_json(rng, depth - 1))).collect(),
    }
}

fn any_payload(rng: &mut Rng) -> Payload {
    if rng.u8(..16) == 0 {
        return any_json(rng, 3).into();
    }
    let field = |rng: &mut Rng| match rng.u8(..5) {
        4 => any_json(rng, 2).into(),
        0 => Field::Flag(rng.bool()),
        1 => Field::Number(any_number(rng)),
        2 => awkward_text(rng).into(),
        _ => Field::Texts((0..rng.usize(..3)).map(|_| awkward_text(rng)).collect()),
    };
    let ids = [None, Some(ContentId::Sha256([rng.u8(..); 32])), Some(ContentId::Chunks([7; 32]))];
    Payload {
        path: (rng.u8(..8) > 0).then(|| any_path(rng)),
        to: (rng.u8(..8) == 0).then(|| any_path(rng)),
        bytes: rng.bool().then(|| any_number(rng)),
        content: rng.choice(ids).flatten(),
        more: (0..rng.usize(..4))
            .map(|index| (format!("{}{index}", awkward_text(rng)).into(), field(rng)))
            .collect(),
        whole: None,
    }
}

fn any_origin(rng: &mut Rng) -> Arc<Origin> {
    let mut text = || rng.bool().then(|| awkward_text(rng));
    let (exe, command, parent_event_id) = (text(), text(), text());
    let agent = format!("agent{}", rng.u8(..3));
    Arc::new(Origin {
        actor: Actor { agent, pid: rng.u32(..), uid: rng.u32(..), exe, command },
        task_id: rng.bool().then(|| format!("task{}", rng.u8(..3))),
        step: rng.bool().then(|| any_number(rng) >> 11),
        parent_event_id,
        is_guess: false,
    })
}

fn any_chain(seed: u64, length: usize) -> Vec<Linked> {
    let rng = &mut Rng::with_seed(seed);
    let origins: Vec<_> = (0..20).map(|_| any_origin(rng)).collect();
    let mut chain = Chain::new(identity(), Head::default());
    let mut micros = 1_798_878_600_000_000;
    let mut next = || {
        micros += rng.i64(0..3);
        let kind = rng.choice(["open", "write", "rename", "own \"type\""]).unwrap().into();
        let rare = [Outcome::Denied, Outcome::Failed].get(rng.usize(..500)).copied();
        let (outcome, payload) = (rare.unwrap_or(Outcome::Ok), any_payload(rng));
        let metadata = (rng.u8(..8) == 0).then(|| Canonical::of(&json!({"m": any_json(rng, 2)})));
        let origin = origins[rng.usize(..origins.len())].clone();
        chain.link(Event { seq: 0, micros, kind, outcome, payload, metadata }, origin)
    };
    (0..length).map(|_| next()).collect()
}

struct Record {
    _directory: TempDir,
    path: PathBuf,
    writer: Writer,
}

impl Record {
    fn of(events: &[Linked]) -> Self {
        let directory = TempDir::new().unwrap();
        let path = directory.path().join("audit.db");
        let mut writer = Writer::create(&path, &identity()).unwrap();
        events.chunks(700).for_each(|batch| writer.append(batch).unwrap());
        Self { _directory: directory, path, writer }
    }

    fn reader(&self) -> Reader {
        Reader::open(&self.path).unwrap()
    }

    fn sql(&self) -> Connection {
        Connection::open(&self.path).unwrap()
    }

    fn seqs(&self, filter: &Filter, seqs: RangeInclusive<u64>, order: Order) -> Vec<u64> {
        let reader = self.reader();
        reader.scan(filter, seqs, order).map(|stored| stored.unwrap().linked.event.seq).collect()
    }

    fn export(&self) -> Vec<String> {
        export(&self.reader())
    }
}

fn export(reader: &Reader) -> Vec<String> {
    let encoder = Encoder::new(reader.identity());
    let line = |stored: Stored| serde_json::to_string(&encoder.printed(&stored)).unwrap();
    reader.scan(&Filter::default(), ALL, Order::OldestFirst).map(Result::unwrap).map(line).collect()
}

fn intact(events: u64) -> Verdict {
    Verdict { ok: true, events, unsigned_tail: events, ..Verdict::default() }
}

fn check_export(text: &str) -> Verdict {
    verify_file(text.as_bytes(), &Anchors::default()).unwrap()
}

fn head_of(events: &[Linked]) -> Option<Head> {
    events.last().map(|last| Head { seq: last.event.seq, hash: last.hash })
}
