//! `blame` names the step behind each line, and never guesses.

use serde_json::Value;

use super::SAY;
use crate::harness::Sandbox;

/// Runs each script as one tool call.
fn steps(ward: &Sandbox, scripts: &[&str]) {
    let step = |script| format!("say tool_call {{}}; {script}; say tool_result {{}}\n");
    ward.sh(&format!("{SAY}\n{}", String::from_iter(scripts.iter().map(step))));
}

/// Each line with its step, or else its agent; `?` and the choices where that is not known.
fn blamed(ward: &Sandbox, args: &str) -> String {
    let who = |by: &Value| by["step"].as_u64().map_or(by["agent"].to_string(), |n| n.to_string());
    let line = |line: &Value| {
        let choices = Vec::from_iter(line["candidates"].as_array().unwrap().iter().map(who));
        let who =
            if line["certain"] == true { who(line) } else { format!("?{}", choices.join("|")) };
        format!("{}:{}", line["text"], who).replace('"', "")
    };
    let lines: Vec<Value> =
        ward.json_lines(&Vec::from_iter(["blame"].into_iter().chain(args.split(' '))));
    Vec::from_iter(lines.iter().map(line)).join(" ")
}

#[test]
fn lines_keep_their_authors_however_the_file_is_edited_or_moved() {
    let ward = Sandbox::mounted("mkdir old; printf '%s\\n' a b c d > old/f");
    steps(
        &ward,
        &[
            "sed -i s/b/B/ old/f",
            "echo e >> old/f",
            "mv old new; mv new/f new/g",
            r#"text=$(sed s/c/C/ new/g); echo "$text" > new/g"#,
            "mv new/g backup; sed 1iz backup > new/g; rm backup",
            "ln new/g h; rm new/g",
        ],
    );
    assert_eq!(blamed(&ward, "h"), "z:5 a:user B:1 C:4 d:user e:2");
    assert!(
        ward.run(&["blame", "h"])
            .lines()
            .nth(2)
            .unwrap()
            .contains("step 1  agent  sed -i s/b/B/ old/f")
    );

    steps(&ward, &["rm h", "printf '%s\\n' a B > h"]);
    assert_eq!(blamed(&ward, "h"), "a:8 B:8");
    ward.try_run(&["blame", "new/g"]).exits(2);
}

#[test]
fn what_rollback_undo_and_redo_bring_back_is_its_first_authors() {
    let ward = Sandbox::mounted("echo a > f");
    steps(&ward, &["echo b >> f; wardfs snapshot two", "sed -i s/b/c/ f"]);
    ward.run(&["undo"]);
    assert_eq!(blamed(&ward, "f"), "a:user b:1");
    ward.run(&["redo"]);
    assert_eq!(blamed(&ward, "f"), "a:user c:2");
    assert_eq!(blamed(&ward, "f --at two"), "a:user b:1");
    steps(&ward, &["rm f"]);
    ward.run(&["undo"]);
    assert_eq!(blamed(&ward, "f"), "a:user c:2");
    ward.run(&["rollback", "two"]);
    assert_eq!(blamed(&ward, "f"), "a:user b:1");
    steps(&ward, &["echo x > f"]);
    ward.run(&["rollback", "base"]);
    assert_eq!(blamed(&ward, "f"), "a:user");
}

#[test]
fn synced_lines_are_the_users_and_merged_ones_the_forks() {
    let ward = Sandbox::mounted("printf '%s\\n' a b c d e > f");
    steps(&ward, &["sed -i s/a/A/ f"]);
    ward.sh("sed -i s/e/E/ ../root/f; wardfs sync; wardfs fork side");
    ward.sh("mkdir ../side; wardfs -w side mount ../side --agent helper; sed -i s/c/C/ ../side/f");
    let expected = "A:1 b:user C:helper d:user E:user";
    assert_eq!(blamed(&ward, "f -w side"), expected);
    ward.run(&["merge", "side"]);
    assert_eq!(blamed(&ward, "f"), expected);
    let lines: Vec<Value> = ward.json_lines(&["blame", "f"]);
    assert_eq!((&lines[2]["workspace"], &lines[4]["type"]), (&"side".into(), &"sync".into()));
}

#[test]
fn over_reclaimed_versions_every_write_is_a_candidate() {
    let ward = Sandbox::configured("lifecycle: {snapshot_on_tool_call: false}", "echo a > f");
    steps(&ward, &["echo b >> f; wardfs snapshot --pin", "sed -i 1ic f", "sed -i 1id f"]);
    assert_eq!(blamed(&ward, "f"), "d:3 c:2 a:user b:1");
    ward.run(&["gc"]);
    assert_eq!(blamed(&ward, "f"), "d:?3|2 c:?3|2 a:user b:1");
    assert!(ward.run(&["blame", "f"]).contains("any of them could have made it"));
}

#[test]
fn a_file_of_many_chunks_has_lines_and_a_binary_one_only_writes() {
    let ward = Sandbox::mounted("seq 30000 > long");
    steps(&ward, &["sed -i 1s/1/x/ long; printf '\\0' > binary", "sed -i 2s/2/y/ long"]);
    assert!(blamed(&ward, "long").starts_with("x:1 y:2 3:user"));
    let writes: Vec<Value> = ward.json_lines(&["blame", "binary"]);
    assert_eq!(Vec::from_iter(writes.iter().map(|write| write["step"].as_u64())), [Some(1)]);
}

/// Each line holds the number of the step that wrote it.
#[test]
fn after_any_edits_a_line_is_never_put_down_to_the_wrong_step() {
    const EDITS: [&str; 12] = [
        "echo N >> $f",
        "sed -i 1iN $f",
        "sed -i '2s/.*/N/' $f",
        r#"text=$(cat $f); printf '%s\nN\n' "$text" > $f"#,
        "{ echo N; cat $f; } > new; mv new $f",
        "mv $f old; sed '$aN' old > $f; rm old",
        "mv $f $(dirname $f)/fN",
        "mv $(dirname $f) dN",
        "wardfs snapshot good --pin",
        "wardfs rollback good",
        "wardfs undo || true",
        "wardfs redo || true",
    ];
    for seed in 0..2 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let ward =
            Sandbox::configured("lifecycle: {snapshot_on_tool_call: false}", "mkdir d; touch d/f");
        steps(&ward, &["echo 1 > d/f; wardfs snapshot good --pin"]);
        let edit = |step: u32| {
            format!("f=$(echo d*/f*); {}", rng.choice(EDITS).unwrap())
                .replace('N', &step.to_string())
        };
        let edits = Vec::from_iter((2..40).map(edit));
        steps(&ward, &Vec::from_iter(edits.iter().map(String::as_str)));
        let file = ward.sh("echo -n d*/f*");
        for is_reclaimed in [false, true] {
            let blamed = blamed(&ward, &file);
            assert_eq!(blamed.split_whitespace().count(), ward.read(&file).lines().count());
            for (line, by) in blamed.split_whitespace().map(|line| line.split_once(':').unwrap()) {
                let choices = Vec::from_iter(by.trim_start_matches('?').split('|'));
                let is_alone = choices.iter().all(|&choice| choice == line);
                let is_right = is_alone || (is_reclaimed && choices.contains(&line));
                assert!(is_right, "seed {seed}: {blamed} after {edits:#?}");
            }
            ward.run(&["gc"]);
        }
    }
}

#[test]
fn a_write_through_another_hard_link_is_not_put_down_to_the_innocent() {
    let ward = Sandbox::mounted("echo a > f; seq 30000 > long");
    steps(&ward, &["ln f h; echo b >> h; rm h"]);
    assert_eq!(blamed(&ward, "f"), "a:user b:?");
    steps(&ward, &["echo c >> f", "ln f h; echo d >> h", "sed -i 1ie f"]);
    assert_eq!(blamed(&ward, "f"), "e:4 a:user b:? c:2 d:?");
    steps(&ward, &["ln long other; echo x >> other; rm other", "echo y >> long"]);
    assert!(blamed(&ward, "long").ends_with("30000:user x:? y:6"));
}

#[test]
fn applied_lines_that_a_sync_brings_back_keep_their_author() {
    let ward = Sandbox::mounted("printf '%s\\n' a b c > f");
    let start = ward.snapshot("start");
    steps(&ward, &["sed -i s/a/A/ f; echo n > new"]);
    ward.run(&["apply"]);
    ward.run(&["rollback", &start]);
    ward.sh_in(&ward.root, "echo d >> f; wardfs sync");
    assert_eq!(blamed(&ward, "f"), "A:1 b:user c:user d:user");
    assert_eq!(blamed(&ward, "new"), "n:1");

    ward.sh_in(&ward.root, "sed -i 1d f; wardfs sync; sed -i 1iA f; wardfs sync");
    assert_eq!(blamed(&ward, "f"), "A:user b:user c:user d:user");
}
