use super::*;
use crate::audit::event::Hash;
use crate::error::Result;

fn parse(line: &str) -> Result<Option<Given>> {
    Given::parse(line, &|text| Some(mask(text).into_owned()).filter(|masked| masked != text))
}

#[test]
fn every_type_that_wardfs_declares_is_closed_to_callers() {
    for kind in kind::ALL.iter().flat_map(|&kind| [kind.to_owned(), kind.to_uppercase()]) {
        let error = parse(&json!({"type": kind}).to_string()).unwrap_err();
        assert!(error.cause().starts_with("only wardfs records"), "{kind}");
    }
}

#[test]
fn a_bad_line_says_what_is_wrong() {
    let deep = format!(r#"{{"type":"a","payload":{}{}}}"#, "[".repeat(70), "]".repeat(70));
    for (line, complaint) in [
        ("{", "not an event's JSON"),
        ("[]", "not a JSON object"),
        ("{}", "no type"),
        (r#"{"type":"write "}"#, "only letters"),
        (r#"{"type":"a","type":"b"}"#, "repeated"),
        (r#"{"type":"a","payload":"\ud800"}"#, "not an event's JSON"),
        (r#"{"type":"a","payload":1e999}"#, "out of range"),
        (r#"{"type":"a","hash":"00"}"#, "`hash`"),
        (r#"{"type":"a","step":-1}"#, "step"),
        (r#"{"type":"a","metadata":[]}"#, "metadata"),
        (r#"{"type":"a","actor":{"pid":1}}"#, "actor"),
        (r#"{"type":"a","outcome":"fine"}"#, "outcome"),
        (&deep, "nests deeper"),
    ] {
        let error = parse(line).unwrap_err();
        assert!(error.cause().contains(complaint) && error.exit_code() == 2, "{line}: {error}");
    }
}

#[test]
fn secrets_are_masked_wherever_they_are() {
    let [a, b] = ["A", "B"].map(|letter| format!("ghp_{}", letter.repeat(30)));
    let line = json!({"type": "prompt", "task_id": a, "metadata": {"tokens": 5, "api_key": "k"},
        "payload": {"text": [format!("use {a}")], &a: 1, &b: 2, "env": {"DB_PASSWORD": "hunter2"}}});
    let given = parse(&line.to_string()).unwrap().unwrap();
    assert_eq!(
        serde_json::to_value(given.payload.printed()).unwrap(),
        json!({"text": ["use [masked]"], "[masked]": 1, "[masked]1": 2, "env": {"DB_PASSWORD": "[masked]"}})
    );
    assert_eq!(given.metadata.unwrap().as_str(), r#"{"api_key":"[masked]","tokens":5}"#);
    assert_eq!(given.task_id.unwrap(), "[masked]");
}

#[test]
fn fuzz_recorded_lines() {
    let samples = [
        r#"{"type":"tool_call","step":3,"payload":{"tool":"sh","path":"a/%FF","to":"/","n":12345678901234567890}}"#,
        r#"{"type":"x","actor":{"agent":"a"},"payload":[1e18,-0.0,"\u0000😀"],"metadata":{"cost":0.1}}"#,
    ];
    crate::mutation::fuzz(&samples.map(Vec::from), |input| {
        let Ok(Some(given)) = parse(&String::from_utf8_lossy(input)) else { return false };
        let Given { kind, outcome, payload, metadata, .. } = given;
        let event = Event { seq: 1, micros: 0, kind: kind.into(), outcome, payload, metadata };
        let linked = Chain::new(identity(), Head::default()).link(event, Arc::default());
        let stored = Stored { linked, prev_hash: Hash::default() };
        let line = serde_json::to_string(&Encoder::new(&identity()).printed(&stored)).unwrap();
        assert_eq!(check_export(&line), intact(1));
        true
    });
}
