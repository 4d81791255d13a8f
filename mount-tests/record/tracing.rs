//! Who changed the price, and what had the agent read and been told?

use serde_json::Value;

use super::SAY;
use crate::harness::Sandbox;

fn quoted() -> Sandbox {
    let ward =
        Sandbox::mounted("printf 'Quote\\nprice: 100\\n' > quote.md; echo 10% > discounts.md");
    ward.sh(&format!(
        r#"{SAY}
        wardfs task start earlier; say prompt '"Say hello"'; wardfs task end
        wardfs task start quote-1
        say prompt '"You work in sales"'; say prompt '{{"text":"Give the discount"}}'; say plan '"Read, then edit"'
        say tool_call '{{"tool":"read"}}'; cat discounts.md discounts.md; say tool_result {{}}
        say tool_call '{{"tool":"bash"}}'; sed -i s/100/90/ quote.md; say tool_result '"edited"'
        say plan '"Stop"'; cat quote.md
        wardfs task end"#
    ));
    ward.unmount();
    ward
}

fn each(list: &Value, pointer: &str) -> Vec<Value> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item.pointer(pointer).cloned().unwrap_or_default())
        .collect()
}

#[track_caller]
fn assert_explains_the_price(ward: &Sandbox, write: &Value) {
    assert_eq!((&write["task_id"], &write["agent"]), (&"quote-1".into(), &"agent".into()));
    assert_eq!(write["command"], "sed -i s/100/90/ quote.md");
    let trace: Value = ward.json(&["-w", "demo", "trace", write["event_id"].as_str().unwrap()]);
    assert_eq!(each(&trace["chain"], "/type"), ["prompt", "plan", "tool_call"]);
    assert_eq!(trace["chain"][0]["payload"]["text"], "Give the discount");
    assert_eq!(trace["chain"][1]["payload"], "Read, then edit");
    assert_eq!(trace["result"]["payload"], "edited");
    assert_eq!(each(&trace["told"], "/payload"), ["You work in sales"]);
    assert_eq!(each(&trace["reads"], "/path"), ["discounts.md", "quote.md"]);
    let hash = ward.sh_in(&ward.root, "sha256sum quote.md");
    assert_eq!(trace["reads"][1]["content"], format!("sha256:{}", &hash[..64]));

    ward.sh_in(&ward.dir, "wardfs -w demo log --json > export");
    let from_export = ["trace", &write["seq"].to_string(), "--file", "../export"];
    assert_eq!(ward.json::<Value>(&from_export), trace);
    assert!(ward.run(&from_export).contains("prompt Give the discount"));
    assert!(ward.run(&["-w", "demo", "report"]).contains("modified quote.md"));
    assert_eq!(ward.json::<Value>(&["-w", "demo", "verify"])["unsigned_tail"], 0);
}

#[test]
fn the_price_question_is_answered_in_an_archive() {
    let ward = quoted();
    ward.run(&["archive"]);
    let lines: Vec<Value> = ward.json_lines(&["blame", "quote.md"]);
    assert_eq!((&lines[0]["by_user"], &lines[1]["text"]), (&true.into(), &"price: 90".into()));
    assert_explains_the_price(&ward, &lines[1]);
}

#[test]
fn the_price_question_is_answered_after_a_destroy_but_for_the_contents() {
    let ward = quoted();
    ward.run(&["destroy", "--force"]);
    let writes: Vec<Value> = ward.json_lines(&["-w", "demo", "blame", "quote.md"]);
    assert_eq!(writes.len(), 1);
    assert_explains_the_price(&ward, &writes[0]);
}

#[test]
fn named_parents_win_and_parallel_calls_and_corrections_are_shown() {
    let ward = Sandbox::mounted("");
    ward.sh(&format!(
        r#"{SAY}
        first=$(echo '{{"type":"prompt","payload":"first"}}' | wardfs record | cut -d, -f2 | cut -d: -f2)
        say prompt '"second"'
        say tool_call '{{"tool":"slow","call_id":1}}'
        say tool_call '{{"tool":"quick","call_id":2}}' "\"parent_event_id\":$first"
        echo > f
        say correction '"it was the third"' "\"parent_event_id\":$first""#
    ));
    let write = ward.events(&["--type", "write"])[0].seq.to_string();
    let trace: Value = ward.json(&["trace", &write]);
    assert_eq!(trace["chain"][0]["payload"], "first");
    assert_eq!(each(&trace["chain"], "/inferred"), [Value::Null, Value::Null]);
    assert_eq!(each(&trace["chain"][0]["corrections"], "/payload"), ["it was the third"]);
    assert_eq!(each(&trace["also_open"], "/payload/tool"), ["slow"]);
    for unknown in ["0", "999", "soon", "60c5590f-72ee-8292-b954-000000000001"] {
        ward.try_run(&["trace", unknown]).exits(2);
    }
}

#[test]
fn a_read_from_a_snapshot_says_which_state_holds_it() {
    let ward = Sandbox::mounted("echo old > f");
    ward.sh("wardfs snapshot then; echo new > f; cat .snapshots/then/f > g");
    let write = ward.events(&["--type", "write", "--path", "g"])[0].seq.to_string();
    let trace: Value = ward.json(&["trace", &write]);
    assert_eq!(ward.run(&["show", &format!("@{}:f", trace["reads"][0]["at"])]), "old\n");
}
