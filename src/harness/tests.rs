use std::path::Path;

use serde_json::{Value, json};

use super::settings::Settings;
use super::{ALL, Harness, clip, plugin};
use crate::api::{Happening, Tokens};

fn with_hooks(name: &str, text: &str, program: Option<&str>) -> String {
    let harness = Harness::named(name).unwrap();
    let settings = Settings::parse(harness, text).unwrap();
    settings.set(program.map(|it| harness.entries(it, false)).unwrap_or_default()).unwrap();
    settings.text()
}

#[test]
fn settings_come_back_byte_for_byte() {
    let text = "\u{feff}{\r\n\t// mine\r\n\t\"z\": 1.50,\r\n\t\"hooks\": {\r\n\t\t\"SessionEnd\": [\r\n\
        \t\t\t{ \"hooks\": [{ \"command\": \"echo wardfs hook claude\" }] }\r\n\t\t]\r\n\t}\r\n}\r\n";
    for (name, text) in [("claude", text), ("gemini", text), ("codex", "{\n  \"a\": 1\n}\n")] {
        let installed = with_hooks(name, text, Some("/it's here/wardfs"));
        assert_eq!(with_hooks(name, &installed, Some("/it's here/wardfs")), installed);
        let moved = with_hooks(name, &installed, Some("wardfs"));
        assert!(installed.contains("here") && !moved.contains("here"));
        assert_eq!(with_hooks(name, &moved, None), text);
    }
}

#[test]
fn a_hook_that_shares_a_group_leaves_alone() {
    let group = |hooks| json!({"hooks": {"Stop": [{"matcher": "*", "hooks": hooks}]}});
    let both = group(json!([{"command": "wardfs hook claude"}, {"command": "mine"}]));
    let left: Value = serde_json::from_str(&with_hooks("claude", &both.to_string(), None)).unwrap();
    assert_eq!(left, group(json!([{"command": "mine"}])));
}

#[test]
fn comments_and_the_users_own_commands_outlast_the_hooks() {
    for text in [
        "{\n  \"hooks\": {\n    // \"Stop\": [\"later\"]\n  }\n}\n",
        "{\n  \"hooks\": {\n    \"SessionEnd\": [\n      /* none yet */\n    ]\n  }\n}\n",
        "{\n  \"a\": 1 // why\n  // last\n}\n",
        "{\n  \"hooks\": {\n    \"X\": [{\"command\": \"wardfs hook gemini && notify\"}]\n  }\n}\n",
    ] {
        assert_eq!(with_hooks("gemini", &with_hooks("gemini", text, Some("wardfs")), None), text);
    }
    let group = |hook| format!(r#"{{"hooks": {{"Stop": [{{/* mine */ "hooks": [{hook}]}}]}}}}"#);
    assert_eq!(
        with_hooks("claude", &group(r#"{"command": "wardfs hook claude"}"#), None),
        group("")
    );
}

#[test]
fn a_cut_leaves_no_part_of_a_secret_that_masking_would_miss() {
    for secret in ["https://me:hunter2-hunter2@host", "ghp_hunter2hunter2hunter2hunter2"] {
        let text = format!("clone {secret} now");
        for bytes in 6..=text.len() {
            let recorded = crate::audit::mask(&clip::text(&text, bytes)).into_owned();
            assert!(recorded.starts_with("clone") && !recorded.contains("hun"), "{recorded}");
        }
    }
}

#[test]
fn patches_keep_the_users_own() {
    let file = Some(Path::new("/a b/wardfs.mjs"));
    let own = "- insert: [{id: wardfs, name: \"file:///a%20b/wardfs.mjs\"}]\n";
    for (before, kept) in [("# mine\n[]\n", "# mine\n"), ("- id: x\n", "- id: x\n")] {
        let patched = plugin::patched(before, file).unwrap();
        assert_eq!(patched, format!("{kept}{own}"));
        assert_eq!(plugin::patched(&patched, file).unwrap(), patched);
        assert_eq!(plugin::patched(&patched, None).unwrap(), before);
    }
    assert!(plugin::patched("[{id: x}]", file).is_err());
}

#[test]
fn a_large_value_is_cut_and_a_small_one_is_not() {
    let small = json!({"a": [1, "é", {"b": null}]});
    assert_eq!(clip::value(&small, 100), small);
    let large = json!({"a": "é".repeat(1000), "b": vec![0; 1000]});
    let clipped = clip::value(&large, 100);
    assert_eq!(clipped["a"], "é".repeat(12));
    assert!(clipped.to_string().len() < 100);
}

#[test]
fn half_a_character_does_not_lose_the_event() {
    let input =
        br#"{"hook_event_name": "UserPromptSubmit", "prompt": "\\ud83d \uD83D\uDE00 a\ud83d"}"#;
    let call = Harness::named("claude").unwrap().read(input).unwrap().call().unwrap();
    assert_eq!(call.happening, Happening::Prompt { text: "\\ud83d 😀 a\u{fffd}".into() });
}

#[test]
fn a_model_call_of_several_lines_counts_once() {
    let line = |id: &str, output: u64| {
        let usage =
            json!({"input_tokens": 5, "cache_read_input_tokens": 90, "output_tokens": output});
        json!({"type": "assistant", "message": {"id": id, "model": "m", "usage": usage}})
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    let text =
        format!("{}\n{}\n{}\n{{\"type\":\"assistant\",", line("a", 1), line("a", 7), line("b", 2));
    std::fs::write(&file, text).unwrap();
    let input = json!({"hook_event_name": "Stop", "transcript_path": file.path()}).to_string();
    let call = Harness::named("claude").unwrap().read(input.as_bytes()).unwrap().call().unwrap();
    let found = Vec::from_iter(call.model_calls.iter().map(|call| call.tokens.clone()));
    assert_eq!(found, [7, 2].map(|output| Tokens { input: 95, output, cached: 90 }));
}

#[test]
fn fuzz_hook_input_and_settings() {
    let input =
        json!({"hook_event_name": "PostToolUse", "tool_input": {"a": [1]}, "agent_id": "x"});
    let samples = [input.to_string(), with_hooks("claude", "", Some("wardfs"))].map(Vec::from);
    crate::mutation::fuzz(&samples, |bytes| {
        if let Ok(settings) = Settings::parse(ALL[0], &String::from_utf8_lossy(bytes)) {
            settings.set(Vec::new()).unwrap();
            assert_eq!(Settings::parse(ALL[0], &settings.text()).unwrap().entries(), []);
        }
        ALL[0].read(bytes).map(|input| input.call()).is_ok()
    });
}
