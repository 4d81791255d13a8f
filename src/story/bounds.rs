//! Turns `--since` and `--until` into a range of events, from the record alone.

use std::ops::RangeInclusive;

use crate::audit::{CallName, Field, Filter, Order, Payload, Reader, kind, told};
use crate::error::{Error, Reason, Result};
use crate::reference::Reference;

/// Never reaches past the record's present end.
pub fn between(
    reader: &Reader,
    since: Option<&str>,
    until: Option<&str>,
) -> Result<RangeInclusive<u64>> {
    let last = reader.last_seq()?;
    let position = |typed: Option<&str>, lead| {
        typed.map(|typed| position(reader, typed, lead, last)).transpose()
    };
    // An event at the very time of `--since` is included.
    let start = position(since, 1)?.unwrap_or(0) + 1;
    Ok(start..=position(until, 0)?.unwrap_or(last).min(last))
}

/// The last event before the moment named; a time counts as `lead` microseconds earlier.
fn position(reader: &Reader, typed: &str, lead: i64, last: u64) -> Result<u64> {
    let seq = match typed.parse()? {
        Reference::Time(time) => {
            return Ok(reader.seq_at(time.as_microsecond() - lead)?.unwrap_or(0));
        }
        Reference::Seq(seq) | Reference::Snapshot(seq) => (seq <= last).then_some(seq),
        Reference::Label(label) => {
            let label = Field::from(label);
            newest(reader, kind::SNAPSHOT, last, |payload| payload.get("label") == Some(&label))
        }
        Reference::Call(id) => call_named(reader, &id, last).map(|seq| seq - 1),
        Reference::Base => newest(reader, kind::IMPORT, last, |_| true),
        Reference::Green => newest(reader, kind::GREEN, last, |_| true),
    };
    seq.ok_or_else(|| {
        Error::new(
            Reason::UnknownRef,
            format!("'{typed}' is not in the record, which ends at event {last}"),
        )
        .hint("give a time such as '10m ago', or see `wardfs snapshots`")
    })
}

/// The last tool call that has this id.
pub fn call_named(reader: &Reader, id: &str, last: u64) -> Option<u64> {
    newest(reader, told::TOOL_CALL, last, |payload| CallName::of(payload).id.as_deref() == Some(id))
}

fn newest(reader: &Reader, kind: &str, last: u64, fits: impl Fn(&Payload) -> bool) -> Option<u64> {
    let filter = Filter { kinds: vec![kind.to_owned()], ..Filter::default() };
    let events = reader.scan(&filter, 1..=last, Order::NewestFirst).flatten();
    events
        .map(|stored| stored.linked.event)
        .find(|event| fits(&event.payload))
        .map(|event| event.seq)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Query;
    use crate::audit::{Chain, Event, Head, Identity, Outcome, Writer};
    use crate::story::Selection;

    /// Event N happens N seconds into 1970.
    fn record(directory: &tempfile::TempDir) -> Reader {
        let identity = Identity { id: "id".into(), name: "name".into() };
        let mut chain = Chain::new(identity.clone(), Head::default());
        let kinds = ["import", "snapshot", "write", "snapshot", "write", "open"];
        let link = |(kind, second): (&'static str, i64)| {
            let (micros, payload) = (second * 1_000_000, Payload::default().with("label", "good"));
            let event = Event::new(0, micros, kind, Outcome::Ok, payload);
            chain.link(event, Default::default())
        };
        let events: Vec<_> = kinds.into_iter().zip(1..).map(link).collect();
        let path = directory.path().join("audit.db");
        Writer::create(&path, &identity).unwrap().append(&events).unwrap();
        Reader::open(&path).unwrap()
    }

    #[test]
    fn since_leaves_out_the_event_it_names_but_not_the_time() {
        let directory = tempfile::tempdir().unwrap();
        let reader = record(&directory);
        let range = |since, until| between(&reader, since, until).map_err(|error| error.reason());
        assert_eq!(range(None, None), Ok(1..=6));
        assert_eq!(range(Some("@2"), Some("s4")), Ok(3..=4));
        assert_eq!(range(Some("base"), Some("good")), Ok(2..=4));
        assert_eq!(range(Some("1970-01-01T00:00:02Z"), Some("1970-01-01T00:00:05Z")), Ok(2..=5));
        assert_eq!(range(Some("1960-01-01"), Some("1m ago")), Ok(1..=6));
        for unknown in ["@7", "s7", "bad", "7"] {
            assert_eq!(range(Some(unknown), None), Err(Reason::UnknownRef));
        }
    }

    #[test]
    fn the_last_events_are_counted_among_the_matches() {
        let directory = tempfile::tempdir().unwrap();
        let reader = record(&directory);
        let last = |count| {
            let query =
                Query { kinds: vec!["write".into()], last: Some(count), ..Query::default() };
            Selection::new(&reader, &query, &Default::default()).unwrap().seqs
        };
        assert_eq!([last(1), last(2), last(3)], [5..=6, 3..=6, 1..=6]);
        assert!(last(0).is_empty());
    }
}
