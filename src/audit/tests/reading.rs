use super::super::bloom::{self, Bloom, Query};
use super::*;

fn some_of<T: Clone>(rng: &mut Rng, choices: &[T]) -> Vec<T> {
    let count = rng.usize(..5).saturating_sub(2);
    (0..count).map(|_| choices[rng.usize(..choices.len())].clone()).collect()
}

#[test]
fn a_scan_finds_what_a_look_at_every_event_finds() {
    let events = any_chain(6, 2100);
    let record = Record::of(&events);
    let rng = &mut Rng::with_seed(6);
    let mut found = 0;
    for _ in 0..60 {
        let paths = [any_path(rng), any_path(rng)];
        let filter = Filter {
            paths: some_of(rng, &paths),
            kinds: some_of(rng, &["open".into(), "rename".into(), "mkdir".into()]),
            outcomes: some_of(rng, &[Outcome::Ok, Outcome::Denied, Outcome::Failed]),
            agents: some_of(rng, &["agent0".into(), "agent1".into()]),
            tasks: some_of(rng, &["task0".into(), "task1".into()]),
            covered: some_of(rng, &paths),
            ..Filter::default()
        };
        let seqs = rng.u64(..1100)..=rng.u64(1000..4000);
        let matching = events.iter().filter(|linked| filter.matches(linked));
        let mut expected: Vec<_> =
            matching.map(|linked| linked.event.seq).filter(|seq| seqs.contains(seq)).collect();
        assert_eq!(record.seqs(&filter, seqs.clone(), Order::OldestFirst), expected, "{filter:?}");
        expected.reverse();
        assert_eq!(record.seqs(&filter, seqs, Order::NewestFirst), expected, "{filter:?}");
        found += expected.len();
    }
    assert!(found > 1000);
}

#[test]
fn a_block_is_skipped_unless_one_event_has_both_the_path_and_the_type() {
    let mut bloom = Bloom::EMPTY;
    for (mut linked, (kind, path)) in
        any_chain(7, 2).into_iter().zip([("open", "src/a"), ("write", "out/a")])
    {
        (linked.event.kind, linked.event.payload) = (kind.into(), Payload::at(path.into()));
        bloom.add(&linked);
    }
    let may_match = |kind: &str, path: &str| {
        let filter =
            Filter { kinds: vec![kind.into()], paths: vec![path.into()], ..Filter::default() };
        bloom::may_match(&bloom.0, &Query::new(&filter))
    };
    assert!(may_match("open", "src") && may_match("write", "out/a") && may_match("write", ""));
    assert!(!may_match("write", "src") && !may_match("open", "sr") && !may_match("link", ""));
}

#[test]
fn a_time_names_the_last_event_at_or_before_it() {
    let events = any_chain(8, 60);
    let record = Record::of(&events);
    let reader = record.reader();
    for micros in events[0].event.micros - 2..events[59].event.micros + 2 {
        let last = events.iter().rfind(|linked| linked.event.micros <= micros);
        assert_eq!(reader.seq_at(micros).unwrap(), last.map(|linked| linked.event.seq));
    }
    assert_eq!(Record::of(&[]).reader().seq_at(i64::MAX).unwrap(), None);
}

#[test]
fn a_scan_carries_on_past_a_bad_row_and_a_huge_gap() {
    let record = Record::of(&any_chain(9, 4));
    let damage = "UPDATE events SET type = 'x' WHERE seq = 2; DELETE FROM blocks;
                  UPDATE events SET seq = 9223372036854775807 WHERE seq = 4";
    record.sql().execute_batch(damage).unwrap();
    let (reader, everything) = (record.reader(), Filter::default());
    let seqs = |order| -> Vec<_> {
        reader.scan(&everything, ALL, order).map(|row| Some(row.ok()?.linked.event.seq)).collect()
    };
    assert_eq!(seqs(Order::OldestFirst), [Some(1), None, Some(3), Some(u64::MAX / 2)]);
    assert_eq!(seqs(Order::NewestFirst), [Some(u64::MAX / 2), Some(3), None, Some(1)]);
}
