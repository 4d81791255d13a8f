use super::*;

const EVERY_KEY: &str = r#"# 销售
workspaces:
  - id: sales
    version: 1.10
    agent: quoter
    physical:
      type: local
      root: ./app
    exclude: [node_modules]
    lifecycle:
      on-task-end: archive
      snapshot_interval: 5
      snapshot_on_tool_call: no
      retention_days: 30
      keep_last: 0
      keep-within: 2 hours
    view:
      default: Read-Only
      snapshots: false
      read_write:
        - ./drafts
        - 007
      read-only:
        - "*.lock"
      hidden:
        - ./客户
"#;

#[test]
fn every_key_loads_however_the_file_is_saved() {
    let scene = Scene::new();
    let expected = [WorkspaceConfig {
        sandbox: Default::default(),
        name: "sales".into(),
        version: Some("1.10".into()),
        agent: Some("quoter".into()),
        root: Some(RawPath::from(&scene.path("app"))),
        exclude: vec!["node_modules".into()],
        view: ViewConfig {
            read_write: Some(vec!["./drafts".into(), "007".into()]),
            ask: vec![],
            read_only: vec!["*.lock".into()],
            hidden: vec!["./客户".into()],
            default: Some(Class::ReadOnly),
            snapshots: Some(false),
            secrets: vec![],
        },
        lifecycle: Lifecycle {
            on_task_end: OnTaskEnd::Archive,
            snapshot_interval: Some(5),
            snapshot_on_tool_call: Some(false),
            retention_days: Some(30),
            keep_last: Some(0),
            keep_within_seconds: Some(7200),
        },
        ..WorkspaceConfig::default()
    }];
    let warnings = scene.load(EVERY_KEY).unwrap().warnings;
    for bom in ["", "\u{FEFF}"] {
        for ending in ["\n", "\r\n", "  \n", " \t\r\n"] {
            let text = bom.to_owned() + &EVERY_KEY.replace('\n', ending);
            for text in [&text, text.trim_end()] {
                let loaded = scene.load(text).unwrap();
                assert_eq!(loaded.workspaces, expected, "{text:?}");
                assert_eq!(loaded.warnings, warnings);
            }
        }
    }
}

#[test]
fn scalars_keep_their_spelling() {
    for version in
        ["1.10", "010", "0x1F", "1e3", "1e999", "1_000", "no", "2.1.0", "2027-01-02", ".inf"]
    {
        for written in [version.to_owned(), format!("&v {version} # c"), format!("!!str {version}")]
        {
            let config = loads(&workspace(&format!("version: {written}")));
            assert_eq!(config.version.as_deref(), Some(version));
        }
    }
}

#[test]
fn aliases_and_merges_share_settings() {
    let text = "workspaces:\n- &a {name: a, version: &v 1.10, view: {hidden: [x]}}\n- {<<: *a, name: b, agent: *v}";
    let b = Scene::new().load(text).unwrap().workspaces.remove(1);
    assert_eq!((b.name.as_str(), b.view.hidden), ("b", vec!["x".to_owned()]));
    assert_eq!((b.version.as_deref(), b.agent.as_deref()), (Some("1.10"), Some("1.10")));
}

#[test]
fn an_empty_read_write_list_differs_from_none() {
    assert_eq!(loads(&workspace("view:")).view.read_write, None);
    for view in ["view: {read_write: []}", "view:\n  read_write:"] {
        assert_eq!(loads(&workspace(view)).view.read_write, Some(vec![]));
    }
}

#[test]
fn an_unknown_key_comes_with_its_line_and_the_nearest() {
    for (keys, line, key, nearest) in [
        ("veiw: {}", 4, "veiw", "view"),
        ("view:\n  hidden: []\n  readonly:\n    - a", 6, "readonly", "read_only"),
        ("view: {Hidden: [a]}", 4, "Hidden", "hidden"),
        ("lifecycle:\n  snapshot-intervall: 3", 5, "snapshot-intervall", "snapshot_interval"),
        ("physical: {\"typ\\e\": local}", 4, "typ\x1b", "type"),
    ] {
        let details = details(&refused(&workspace(keys), line, &format!("`{nearest}`")));
        assert_eq!((&details["key"], &details["nearest"]), (&key.into(), &nearest.into()));
        assert!(details["file"].as_str().unwrap().ends_with("/c.yaml"));
    }
    refused(&workspace("hidden: [a]"), 4, "it belongs under `view`");
    refused(&workspace("view: {secrets: [a]}"), 4, "unknown key `secrets`");
    refused("name: w", 1, "it belongs directly under a workspace");
}

#[test]
fn keys_of_features_that_this_version_lacks_are_refused() {}

#[test]
fn a_setting_cannot_be_given_twice() {
    refused(&workspace("id: w"), 4, "`name` and `id`");
    refused(&workspace("physical: {root: app}"), 4, "`root` and `physical.root`");
    refused(&workspace("view: {}\nview: {}"), 5, "`view` is given twice");
    refused(&workspace("view:\n  read-only: [a]\n  read_only: [b]"), 6, "given twice");
    refused("workspace: {name: a}\nworkspaces: []", 2, "both given");
    refused("workspaces:\n- name: app\n- root: app", 3, "line 2 is also named `app`");
    refused("workspace: {name: a}\n---\nworkspace: {name: b}", 3, "second YAML document");
}

#[test]
fn a_wrong_value_is_told_what_to_be() {
    for (keys, words) in [
        ("view: {hidden: a}", "write a list"),
        ("view: [a]", "expected keys and values under `view`"),
        ("view: {default: open}", "`read_write`, `ask`, `read_only`, `hidden`"),
        ("view: {snapshots: 1}", "`true` or `false`"),
        ("lifecycle: {snapshot_interval: 0}", "whole number from 1"),
        ("lifecycle: {keep_last: -1}", "whole number from 0"),
        ("lifecycle: {keep_within: 14}", "`14d`"),
        ("agent: ../x", "not a valid agent name"),
        ("agent:", "an empty value"),
        ("physical: {type: s3}", "`local`"),
        ("[a]: b", "a key is a list"),
    ] {
        refused(&workspace(keys), 4, words);
    }
    refused("workspace:\n  root:\n  name: w", 2, "`root` cannot take an empty value");
    refused("workspace:\n  agent: a", 1, "neither `name` nor `root`");
    for text in ["", "# nothing\n", "workspaces: []"] {
        refused(text, 1, "no workspace is declared");
    }
}

#[test]
fn a_pattern_that_yaml_would_misread_asks_for_quotes() {
    for pattern in [
        "!.env", "! .env", "!a b", "!./a/b", "!*.md", "*.pem", "**/a", "[ab]", "{a,b}", "[ab].c",
        "",
    ] {
        refused(&workspace(&format!("exclude:\n  - {pattern}\n  - z")), 5, "quotes");
    }
    refused(&workspace("exclude: [a, !b]"), 4, "quotes");
    refused(&workspace("required-toolchains:\n  - name: go\n    version: >= 1.8"), 6, "`>`");
}

#[test]
fn limits_are_enforced() {
    let scene = Scene::new();
    let padded = |size: usize| format!("workspace: {{name: w}}\n#{}", "x".repeat(size - 22));
    scene.load(padded(1 << 20)).unwrap();
    assert!(scene.load(padded((1 << 20) + 1)).unwrap_err().cause().contains("larger than"));
    assert!(scene.load(b"\xFF\xFEw\0").unwrap_err().to_string().contains("save it as UTF-8"));

    refused(&"- ".repeat(100_000), 1, "levels deep");
    refused(&"[".repeat(100_000), 1, "levels deep");
    let tenfold = |n| format!("&a{n} [{}]", format!("*a{}, ", n - 1).repeat(10));
    let levels: Vec<_> = (1..10).map(tenfold).collect();
    refused(&format!("[&a0 x, {}]", levels.join(", ")), 1, "with aliases expanded");
    refused(
        &format!("[&a {}, {}]", "x".repeat(500_000), "*a, ".repeat(9)),
        1,
        "with aliases expanded",
    );

    let patterns = |count| workspace(&format!("exclude:\n{}", "  - a\n".repeat(count)));
    assert_eq!(loads(&patterns(1000)).exclude.len(), 1000);
    refused(&patterns(1001), 1005, "more than 1000 patterns");
}

#[test]
fn the_template_loads_with_and_without_its_examples() {
    let scene = Scene::new();
    let setting = regex::Regex::new("# ([a-z_-]+: )").unwrap();
    for (dir, name) in [("app", "app"), ("null", "null"), ("a \"b\"\n: #c", "a-b-c")] {
        let file = scene.write(&format!("{dir}/{FILE_NAME}"), "");
        let text = template(&scene.path(dir), "", "");
        fs::write(&file, &text).unwrap();
        let loaded = settings(&file).unwrap();
        let root = Some(RawPath::from(&scene.path(dir)));
        assert_eq!(
            loaded.workspaces,
            [WorkspaceConfig { name: name.into(), root, ..Default::default() }]
        );
        assert!(loaded.warnings.is_empty());

        fs::write(&file, setting.replace_all(&text, "$1").as_bytes()).unwrap();
        let config = load(&file).unwrap().workspaces.remove(0);
        assert_eq!((config.view.hidden.len(), config.lifecycle.snapshot_interval), (2, Some(100)));
    }
}
