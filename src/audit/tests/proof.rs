use super::*;

fn key(seed: u8) -> Arc<Key> {
    Arc::new(Key::from_seed(&[seed; 32]))
}

/// Events 10 and 1100 of 1103 are signed.
fn signed_chain() -> Vec<Linked> {
    let mut events = any_chain(20, 1103);
    for index in [9, 1099] {
        events[index].event.kind = kind::UNMOUNT.into();
    }
    relink(events, Chain::new(identity(), Head::default()).signed_by(key(1)))
}

fn relink(events: Vec<Linked>, mut chain: Chain) -> Vec<Linked> {
    events.into_iter().map(|linked| chain.link(linked.event, linked.origin)).collect()
}

/// A database and its export get the same verdict.
fn verdict(events: &[Linked], outside: Option<Head>) -> Verdict {
    let keys = Some(vec![key(1).public()]);
    let anchors = Anchors { stored: None, outside, keys, needs_signature: true };
    let record = Record::of(events);
    let verdict = record.reader().verify_against(&anchors).unwrap();
    let of_export = verify_file(record.export().join("\n").as_bytes(), &anchors).unwrap();
    assert_eq!(Verdict { reason: verdict.reason.clone(), ..of_export }, verdict);
    verdict
}

#[test]
fn the_unsigned_tail_ends_at_a_checkpoint() {
    let events = signed_chain();
    let tail = |verdict: Verdict| (verdict.ok, verdict.signed_seq, verdict.unsigned_tail);
    assert_eq!(tail(verdict(&events, None)), (true, Some(1100), 3));
    assert_eq!(tail(verdict(&events[..1099], None)), (true, Some(10), 1089));
    assert_eq!(tail(verdict(&events, head_of(&events[..1102]))), (true, Some(1102), 1));
    assert_eq!(verdict(&events[..1101], head_of(&events)).first_bad_seq, Some(1102));
}

#[test]
fn a_chain_cannot_be_recomputed_without_the_key() {
    let unsigned = || Chain::new(identity(), Head::default());
    let forge = |change: fn(&mut Event), chain| {
        let mut events = signed_chain();
        events[4].event.payload = Payload::at("forged".into());
        events.iter_mut().for_each(|linked| change(&mut linked.event));
        let verdict = verdict(&relink(events, chain), None);
        (verdict.first_bad_seq.unwrap(), verdict.reason.unwrap())
    };
    for ((seq, reason), expected) in [
        (forge(|_| {}, unsigned()), (10, "signature does not match")),
        (forge(|event| event.metadata = None, unsigned()), (10, "signature is missing")),
        (forge(|_| {}, unsigned().signed_by(key(2))), (10, "unknown key")),
        (forge(|event| event.kind = "other".into(), unsigned()), (1, "no event is signed")),
    ] {
        assert!(seq == expected.0 && reason.contains(expected.1), "{seq}: {reason}");
    }
}

#[test]
fn a_checkpoint_reads_back_however_it_was_saved_and_shows_any_change() {
    let head = Head { seq: 7, hash: [9; 32] };
    let signed = SignedHead::new(&identity(), head, &key(1));
    let json = serde_json::to_string_pretty(&signed).unwrap();
    for text in [signed.note(), json] {
        let saved = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
        assert_eq!(SignedHead::parse(&saved).unwrap().opened(), Some((head, key(1).public())));
        assert_eq!(PublicKey::all_in(&saved), [key(1).public()]);
    }
    assert_eq!(SignedHead { seq: 6, ..signed.clone() }.opened(), None);
    assert!(SignedHead::parse(&signed.note().repeat(2)).is_err());
}

#[test]
fn a_new_key_leaves_the_old_one_trusted() {
    let dir = TempDir::new().unwrap();
    let public = || Key::load_or_create(dir.path()).unwrap().public();
    let old = public();
    assert_eq!(public(), old);
    std::fs::remove_file(dir.path().join("signing.key")).unwrap();
    let new = public();
    assert_ne!(new, old);
    assert_eq!(PublicKey::trusted(dir.path()).unwrap(), [old, new]);
}
