use std::fs::File;
use std::io::{self, BufReader};
use std::os::unix::fs::FileExt;

use super::*;

fn verdict_after(events: &[Linked], change: &str) -> Verdict {
    let record = Record::of(events);
    record.sql().execute_batch(change).unwrap();
    record.reader().verify(head_of(events)).unwrap()
}

#[test]
fn any_value_in_any_column_is_a_bad_event() {
    let events = any_chain(10, 5);
    let columns = "ts type outcome origin dir name to_dir to_name bytes content more hash";
    for column in columns.split(' ') {
        for value in
            ["-9223372036854775807", "999999", "1.5", "'text'", "x'00'", "CAST(x'ff' AS TEXT)"]
        {
            let change = format!("UPDATE events SET {column} = {value} WHERE seq = 3");
            let verdict = verdict_after(&events, &change);
            assert_eq!(
                (verdict.ok, verdict.events, verdict.first_bad_seq),
                (false, 2, Some(3)),
                "{change}"
            );
        }
    }
}

#[test]
fn the_first_bad_event_in_a_database_is_named() {
    let events = any_chain(11, 1030);
    let swap = "UPDATE events SET seq = -1 WHERE seq = 7; UPDATE events SET seq = 7 WHERE seq = 9;
                UPDATE events SET seq = 9 WHERE seq = -1";
    for (change, bad) in [
        (swap, 7),
        ("DELETE FROM events WHERE seq = 1", 1),
        ("DELETE FROM events WHERE seq = 5", 5),
        ("DELETE FROM events WHERE seq = 1024", 1024),
        ("DELETE FROM events WHERE seq > 1027", 1028),
        ("INSERT INTO events (seq) VALUES (0)", 1),
        ("INSERT INTO events (seq) VALUES (9223372036854775807)", 1031),
        ("UPDATE events SET hash = NULL WHERE seq = 6", 6),
        ("UPDATE events SET hash = 'x' WHERE seq = 1024", 1024),
        ("UPDATE events SET bytes = 77 WHERE seq IN (900, 1026)", 900),
        ("UPDATE events SET bytes = 77 WHERE seq = 1025", 1025),
        ("DELETE FROM texts", 1),
        ("UPDATE texts SET text = replace(text, 'agent', 'other')", 1),
        ("UPDATE workspace SET name = 'other'", 1),
        ("UPDATE blocks SET bloom = zeroblob(4000) WHERE first_seq = 1025", 1025),
        ("UPDATE blocks SET bloom = 'x' WHERE first_seq = 1025", 1025),
        ("DROP TABLE blocks", 1),
        ("DROP TABLE events", 1),
    ] {
        assert_eq!(verdict_after(&events, change).first_bad_seq, Some(bad), "{change}");
    }
}

#[test]
fn a_path_cannot_be_respelled_to_hide_it() {
    let Linked { mut event, origin, .. } = any_chain(12, 1).remove(0);
    event.payload = Payload::at("a".into());
    let events = [Chain::new(identity(), Head::default()).link(event, origin)];
    for change in [
        "UPDATE events SET name = '%61'",
        r#"INSERT INTO texts VALUES (99, '{"path":"a"}'); UPDATE events SET name = NULL, more = 99"#,
    ] {
        assert_eq!(verdict_after(&events, change).first_bad_seq, Some(1), "{change}");
    }
}

#[test]
fn only_the_known_head_shows_a_recomputed_chain() {
    let (real, forged) = (any_chain(13, 20), any_chain(14, 30));
    let record = Record::of(&forged);
    let reader = record.reader();
    assert_eq!(reader.verify(None).unwrap(), intact(30));
    assert_eq!(reader.verify(head_of(&forged[..20])).unwrap(), intact(30));
    assert_eq!(reader.verify(head_of(&real)).unwrap().first_bad_seq, Some(20));
}

#[test]
fn a_ruined_page_is_a_finding() {
    let Record { _directory, path, writer } = Record::of(&any_chain(15, 1000));
    drop(writer);
    let file = File::options().write(true).open(&path).unwrap();
    file.write_all_at(&[0xff; 8192], file.metadata().unwrap().len() / 2).unwrap();
    let verdict = Reader::open(&path).unwrap().verify(None).unwrap();
    assert!(!verdict.ok && verdict.events < 1000, "{verdict:?}");
}

#[test]
fn the_first_bad_event_in_a_file_is_named() {
    let lines = Record::of(&any_chain(16, 6)).export();
    let bad_after = |change: fn(&mut Vec<String>)| {
        let mut lines = lines.clone();
        change(&mut lines);
        check_export(&lines.join("\n")).first_bad_seq
    };
    assert_eq!(bad_after(|lines| lines[2] = lines[2].replace("\"ok\"", "\"denied\"")), Some(3));
    assert_eq!(bad_after(|lines| lines[2].insert_str(1, "\"extra\":1,")), Some(3));
    assert_eq!(bad_after(|lines| lines[2].insert_str(1, "\"type\":\"shown\",")), Some(3));
    assert_eq!(
        bad_after(|lines| lines[2] = lines[2].replace("\"pid\"", "\"pid\":1,\"pid\"")),
        Some(3)
    );
    assert_eq!(bad_after(|lines| drop(lines.remove(3))), Some(4));
    assert_eq!(bad_after(|lines| drop(lines.remove(0))), Some(1));
    assert_eq!(bad_after(|lines| lines.swap(1, 4)), Some(2));
    assert_eq!(bad_after(|lines| lines.insert(2, lines[1].clone())), Some(3));
    assert_eq!(bad_after(|lines| lines[5].truncate(20)), Some(6));
    assert_eq!(bad_after(|lines| lines[1] = "[".repeat(100_000)), Some(2));
    assert_eq!(bad_after(Vec::clear), Some(1));
}

#[test]
fn a_file_may_be_saved_or_formatted_another_way() {
    let sorted = |line: &String| line.parse::<serde_json::Value>().unwrap().to_string();
    let lines: Vec<_> = Record::of(&any_chain(17, 6)).export().iter().map(sorted).collect();
    let text =
        lines.join("\r\n\r\n").replace("销", "\\u9500").replace("\"seq\":1,", "\"seq\": 1.0,");
    assert_eq!(check_export(&format!("\u{feff}{text}\r\n")), intact(6));
}

#[test]
fn an_endless_line_is_refused() {
    let verdict = verify_file(BufReader::new(io::repeat(b' ')), &Anchors::default()).unwrap();
    assert_eq!(verdict.reason.unwrap(), "line 1: it is longer than 128 MiB");
}

#[test]
fn a_row_cannot_show_sql_one_value_and_the_hash_another() {
    let Linked { mut event, origin, .. } = any_chain(12, 1).remove(0);
    let payload = Payload { bytes: Some(5), ..Payload::default() }.with("text", "true");
    (event.payload, event.metadata) = (payload, None);
    let events = [Chain::new(identity(), Head::default()).link(event, origin)];
    for (more, bytes, bad) in [
        (r#"{"text":"true"}"#, 5, None),
        (r#"{"text":"false","text":"true"}"#, 5, Some(1)),
        (r#"{"bytes":5,"text":"true"}"#, 7, Some(1)),
    ] {
        let change = format!(
            "INSERT INTO texts VALUES (99, '{more}'); UPDATE events SET more = 99, bytes = {bytes}"
        );
        assert_eq!(verdict_after(&events, &change).first_bad_seq, bad, "{change}");
    }
}
