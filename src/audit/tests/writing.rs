use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::error::Reason;

#[test]
fn both_canonicalisers_agree_on_any_event() {
    for seed in 0..4 {
        let events = any_chain(seed, 1100);
        let record = Record::of(&events);
        assert_eq!(record.reader().verify(head_of(&events)).unwrap(), intact(1100));
        assert_eq!(check_export(&record.export().join("\n")), intact(1100));
    }
}

/// Records that are on disk depend on every byte of this.
#[test]
fn the_format_is_stable() {
    let actor = Actor { agent: "a".into(), pid: 412, uid: 1000, exe: None, command: None };
    let payload = Payload {
        bytes: Some(1 << 53),
        content: Some(ContentId::Chunks([0xab; 32])),
        ..Payload::at(RawPath(b"drafts/\xFF%".to_vec())).with("recovered", true)
    };
    let event = Event::new(1, 1_000_010, "write", Outcome::Ok, payload);
    let origin = Arc::new(Origin { actor, ..Origin::default() });
    let record = Record::of(&[Chain::new(identity(), Head::default()).link(event, origin)]);

    let content = format!("chunks:{}", "ab".repeat(32));
    let event: serde_json::Value = serde_json::from_str(&record.export()[0]).unwrap();
    let expected = serde_json::json!({
        "seq": 1, "event_id": "60c5590f-72ee-8292-b954-000000000001", "ts": "1970-01-01T00:00:01.000010Z",
        "workspace": "销售", "task_id": null, "step": null, "type": "write",
        "actor": {"agent": "a", "pid": 412, "uid": 1000, "exe": null, "command": null},
        "payload": {
            "path": "drafts/%FF%25", "bytes": "9007199254740992", "content": content,
            "recovered": true,
        },
        "outcome": "ok", "parent_event_id": null, "metadata": {}, "prev_hash": "0".repeat(64),
        "hash": "e55dc3a6c03c1577daa98e99bc920e2592d41538067e21ca4d9512507b2bb221",
    });
    assert_eq!(event, expected);

    let text =
        |select: &str| record.sql().query_one(select, [], |row| row.get::<_, String>(0)).unwrap();
    assert_eq!(
        text(
            "SELECT concat_ws(' ', ts, type, outcome, path, to_path, content, agent, pid) FROM log"
        ),
        format!("1970-01-01T00:00:01.000010Z write ok drafts/%FF%25 {content} a 412"),
    );
    assert_eq!(crc32fast::hash(text("SELECT hex(bloom) FROM blocks").as_bytes()), 275_773_530);
}

#[test]
fn events_that_are_given_again_are_skipped() {
    let events = any_chain(1, 1200);
    let record = Record::of(&events[..1030]);
    Writer::create(&record.path, &identity()).unwrap().append(&events[1000..]).unwrap();
    assert_eq!(record.reader().verify(head_of(&events)).unwrap(), intact(1200));
}

#[test]
fn a_failed_batch_leaves_nothing_and_can_be_given_again() {
    let events = any_chain(2, 100);
    let mut record = Record::of(&events[..3]);
    let fail = "CREATE TRIGGER fail BEFORE INSERT ON blocks BEGIN SELECT raise(FAIL, 'full'); END";
    record.sql().execute_batch(fail).unwrap();
    assert!(record.writer.append(&events[3..]).is_err());
    assert_eq!(record.reader().last_seq().unwrap(), 3);

    record.sql().execute_batch("DROP TRIGGER fail").unwrap();
    record.writer.append(&events[3..]).unwrap();
    assert_eq!(record.reader().verify(head_of(&events)).unwrap(), intact(100));
}

#[test]
fn texts_that_overflow_the_caches_read_back() {
    let mut chain = Chain::new(identity(), Head::default());
    let long = |Linked { mut event, origin, .. }: Linked| {
        event.payload = Payload::at(RawPath::from(&format!("{:04000}/f", event.seq % 600)));
        chain.link(event, origin)
    };
    let events: Vec<_> = any_chain(3, 700).into_iter().map(long).collect();
    assert_eq!(Record::of(&events).reader().verify(head_of(&events)).unwrap(), intact(700));
}

#[test]
fn the_files_are_private() {
    let record = Record::of(&any_chain(4, 1));
    let files = fs::read_dir(record.path.parent().unwrap()).unwrap();
    let modes = files.map(|file| file.unwrap().metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes.collect::<Vec<_>>(), [0o600; 3]);
}

#[test]
fn a_file_that_is_not_this_record_is_refused_and_left_alone() {
    let Record { _directory, path, writer } = Record::of(&any_chain(5, 1));
    drop(writer);
    let stranger = Identity { id: "w2".into(), ..identity() };
    assert_eq!(Writer::create(&path, &stranger).err().unwrap().reason(), Reason::Damaged);

    let refused_as = |reason| {
        let before = fs::read(&path).ok();
        assert_eq!(Writer::open(&path).err().unwrap().reason(), reason);
        assert_eq!(Reader::open(&path).err().unwrap().reason(), reason);
        assert_eq!(fs::read(&path).ok(), before);
    };
    Connection::open(&path).unwrap().execute_batch("PRAGMA user_version = 2").unwrap();
    refused_as(Reason::StoreFormat);
    fs::write(&path, [b'x'; 5000]).unwrap();
    refused_as(Reason::Damaged);
    fs::remove_file(&path).unwrap();
    refused_as(Reason::Damaged);
}

#[test]
fn a_large_payload_lies_beside_the_database_and_is_verified() {
    let Linked { mut event, origin, .. } = any_chain(18, 1).remove(0);
    event.payload = json!({"path": "a", "text": "文".repeat(100_000), "tool": "cat"}).into();
    let mut chain = Chain::new(identity(), Head::default());
    let events = [(); 2].map(|()| chain.link(event.clone(), origin.clone()));
    let record = Record::of(&events);
    let by_tool = Filter { tools: vec!["cat".into()], ..Filter::default() };
    assert_eq!(record.seqs(&by_tool, ALL, Order::OldestFirst), [1, 2]);
    assert_eq!(record.reader().get(2).unwrap().unwrap().linked, events[1]);
    assert_eq!(check_export(&record.export().join("\n")), intact(2));

    let select = "SELECT DISTINCT payload_file FROM log";
    let name: String = record.sql().query_one(select, [], |row| row.get(0)).unwrap();
    let file = payloads_dir(&record.path).join(name);
    let complaint = || record.reader().verify(None).unwrap().reason.unwrap_or_default();
    assert_eq!(complaint(), "");
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("cat", "dog")).unwrap();
    assert!(complaint().ends_with("was altered"));
    fs::remove_file(&file).unwrap();
    assert!(complaint().ends_with("is missing"));
}

#[test]
fn an_export_reads_back_as_it_was_printed_even_with_gaps() {
    let mut lines = Record::of(&any_chain(19, 2100)).export();
    lines.drain(5..1500);
    lines.remove(0);
    let imported = Imported::read(lines.join("\n").as_bytes()).unwrap();
    let parsed =
        |lines: &[String]| Vec::from_iter(lines.iter().map(|l| l.parse::<Value>().unwrap()));
    assert_eq!(imported.first_altered, None);
    assert_eq!(parsed(&export(&imported.reader)), parsed(&lines));

    lines[2] = lines[2].replace("\"agent\":\"agent", "\"agent\":\"other");
    assert_eq!(Imported::read(lines.join("\n").as_bytes()).unwrap().first_altered, Some(4));
}
