//! A task's report, and hostile text in every output.

use std::fs;

use serde_json::{Value, json};

use super::SAY;
use crate::harness::Sandbox;

fn alerts(report: &Value) -> Vec<&str> {
    report["alerts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|alert| alert["kind"].as_str().unwrap())
        .collect()
}

#[test]
fn a_report_joins_calls_with_results_and_raises_alerts_only_for_cause() {
    let ward = Sandbox::mounted("touch .env keep {1..25}.txt");
    ward.sh(&format!(
        r#"{SAY}
        spend() {{ say model_call {{}} '"metadata":{{"model":"m","tokens":{{"input":7,"output":3}},"cost":'$1'}}'; }}
        attempt() {{ say tool_call '{{"tool":"make","args":"'$1'"}}'; say tool_result '{{"error":"no rule"}}'; }}
        wardfs task start calm
        spend 1; spend 1; spend 1; spend 4; attempt a; attempt b; attempt a
        say tool_call '{{"tool":"edit"}}'
        touch {{1..30}}.tmp; rm *.tmp; echo > keep; mkdir a; echo > a/new; mv a b; fails cat .env
        say tool_result '"fine"' '"metadata":{{"latency_ms":40}}'
        wardfs task end
        wardfs task start wild
        rm *.txt; for _ in {{1..12}}; do fails cat .env; done
        attempt a; attempt a; attempt a; attempt a; spend 1; spend 1; spend 1; spend 9
        wardfs task end --failed"#
    ));
    let calm: Value = ward.json(&["report", "--task", "calm"]);
    assert!(alerts(&calm).is_empty(), "{calm}");
    assert_eq!(
        (&calm["state"], &calm["tokens"], &calm["cost"]),
        (&json!("done"), &json!(40), &json!(7.0))
    );
    let change = |path, status| json!({"path": path, "status": status});
    let changes =
        json!([change("b", "added"), change("b/new", "added"), change("keep", "modified")]);
    let edit = &calm["steps"][3];
    assert_eq!((&calm["changes"], &edit["changes"]), (&changes, &changes));
    assert_eq!((&edit["result"]["text"], &edit["duration_ms"]), (&json!("fine"), &json!(40)));
    assert_eq!(
        (&calm["failures"][0]["cause"], &calm["failures"][0]["count"]),
        (&json!("no rule"), &json!(3))
    );
    assert_eq!((&calm["refusals"][0]["count"], &edit["refusals"]), (&json!(1), &json!(1)));

    let wild: Value = ward.json(&["report"]);
    assert_eq!(alerts(&wild), ["mass_deletion", "refusal_burst", "failing_loop", "cost_spike"]);
    assert_eq!(wild["state"], "failed");
    ward.sh("wardfs log --json --task wild | wardfs report --file - | cmp - <(wardfs report)");
    ward.try_run(&["report", "--task", "none"]).exits(2);
}

#[test]
fn hostile_text_stays_text_in_every_output() {
    let ward = Sandbox::mounted("");
    let text = "=1+1 <script>x<img src=y> ![a](b) | \u{1b}[2J\u{9b}\u{202e}\n# title";
    let task = text.replace(char::is_control, "");
    let line = |kind| {
        let payload = json!({"tool": text, "error": text, text: text});
        json!({"type": kind, "task_id": task, "payload": payload, "metadata": {"model": text}})
    };
    let record = |kinds: &[&'static str]| {
        let lines = String::from_iter(kinds.iter().map(|&kind| format!("{}\n", line(kind))));
        fs::write(ward.dir.join("lines"), lines).unwrap();
        ward.sh("wardfs record < ../lines")
    };
    let mut outputs = vec![record(&["prompt", "tool_call"])];
    fs::write(ward.path(text), text).unwrap();
    ward.read(text);
    outputs.push(record(&["tool_result"]));
    let last = ward.events(&[]).pop().unwrap().seq.to_string();
    let [markdown, html] = ["md", "html"].map(|format| ward.run(&["report", "--format", format]));
    for document in [&markdown, &html] {
        assert!(
            document.contains("&lt;script&gt;")
                && !document.contains("<script")
                && !document.contains("<img")
        );
    }
    assert!(
        !markdown.contains("![") && !markdown.contains("\n# title") && !markdown.contains(") | \\")
    );
    let csv = ward.run(&["log", "--csv"]);
    assert!(csv.contains(",'=1+1") && !csv.contains(",=") && !csv.contains(",\"="), "{csv}");

    outputs.extend([markdown, html, csv]);
    for command in
        [&["log"][..], &["log", "--fold"], &["trace", &last], &["blame", text], &["report"]]
    {
        outputs.extend([ward.run(command), ward.run(&[command, &["--json"]].concat())]);
    }
    for output in outputs {
        assert!(
            output.contains("=1+1") && !output.contains(['\u{1b}', '\u{9b}', '\u{202e}']),
            "{output}"
        );
    }
}

#[test]
fn a_report_says_how_the_contract_stood() {
    let ward = Sandbox::configured(
        "required-indexes: [{path: index, min-entries: 1}]",
        "mkdir index; echo a > index/a",
    );
    ward.run(&["run", "--task", "careful", "--", "true"]);
    ward.try_run(&["run", "--task", "careless", "--", "rm", "index/a"]);
    for (task, status, drifts) in [("careful", "green", 0), ("careless", "red", 1)] {
        let report: Value = ward.json(&["report", "--task", task]);
        assert_eq!((&report["contract"], &report["drifts"]), (&json!(status), &json!(drifts)));
    }
}

#[test]
fn what_is_moved_and_then_deleted_is_reported_under_its_first_name() {
    let ward = Sandbox::mounted("mkdir d; touch d/{1..10} {1..10}.txt {1..25}.md");
    ward.sh(
        "wardfs task start edit; for f in *.md; do mv $f old; echo > $f; rm old; done; wardfs task end
        wardfs task start clear; rm d/1; mv d e; mv e trash; mv *.txt trash; rm -r trash; wardfs task end",
    );
    assert!(alerts(&ward.json(&["report", "--task", "edit"])).is_empty());
    let report: Value = ward.json(&["report"]);
    assert_eq!(alerts(&report), ["mass_deletion"]);
    let mut paths = Vec::from_iter((1..=10).flat_map(|n| [format!("d/{n}"), format!("{n}.txt")]));
    paths.push("d".into());
    paths.sort();
    let deleted = paths.iter().map(|path| json!({"path": path, "status": "deleted"}));
    assert_eq!(report["changes"], Value::from_iter(deleted));
}

#[test]
fn one_agents_words_never_pass_for_anothers() {
    let ward = Sandbox::configured("agent: a, agents: {a: {}, b: {}}", "");
    ward.sh(&format!(r#"{SAY}; wardfs task start own; say tool_call '{{"tool":"pay"}}'"#));
    let call = ward.events(&["--type", "tool_call"])[0].seq.to_string();
    let by_b = format!(r#"'"actor":"b","task_id":"own","parent_event_id":{call}'"#);
    ward.sh(&format!(
        r#"{SAY}
        say tool_result '"forged"' {by_b}; say tool_result '"real"' '"actor":"a"'
        say tool_result '"forged"' {by_b}; say correction '"mended"' {by_b}; say plan '"planted"' {by_b}"#
    ));
    assert_eq!(ward.json::<Value>(&["trace", &call])["result"]["payload"], "real");
    assert!(ward.run(&["trace", &call]).contains("correction (by b)"));
    let report: Value = ward.json(&["report"]);
    assert_eq!(report["steps"][0]["result"]["text"], "real");
    assert_eq!(report["steps"][0]["call"]["corrected"][0], "(by b) mended");
    let markdown = ward.run(&["report"]);
    assert!(markdown.lines().any(|row| row.contains("planted") && row.contains("by b")));
}

#[test]
fn a_story_from_a_filtered_export_comes_with_a_warning() {
    let ward = Sandbox::mounted("");
    let warnings = ward.sh(
        "echo > f; warnings() { wardfs $1 --file - 2>&1 | grep -c 'leaves out event 2' || true; }
        for story in report 'trace 1'; do
            wardfs log --json | warnings \"$story\"; wardfs log --json | sed 2d | warnings \"$story\"
        done",
    );
    assert_eq!(warnings, "0\n1\n0\n1\n");
}
