use super::*;

const PARENT: &str = "workspace:
  name: parent
  version: 1.10
  root: app
  view: {hidden: [./private], read_only: [./docs], read_write: [./out]}
  required-files: [README, LICENSE]
  required-indexes:
    - {path: ./papers, min-entries: 200, tier: optional}
    - {path: notes}
  host: {os: linux, arch: x86_64}
";

fn child(scene: &Scene, overrides: &str) -> Result<WorkspaceConfig> {
    scene.write("parent.yml", PARENT);
    let text = format!("workspace:\n  name: w\n  inherits: parent\n  overrides: {overrides}");
    Ok(scene.load(text)?.workspaces.remove(0))
}

#[test]
fn overrides_give_what_writing_it_all_out_would() {
    let scene = Scene::new();
    let overrides = "
    agent: crawler
    view: {hidden: [./docs, '!.env'], read_write: [./logs]}
    required_files: [{path: LICENSE, remove: true}, {path: README, min-size: 1}]
    required-indexes: [{path: papers, min-entries: 5}, {path: notes, remove: true}, extra]
    host: {arch: {remove: true}, container: true}";
    let whole = "version: 1.10
agent: crawler
view: {hidden: [./private, ./docs, '!.env'], read_write: [./out, ./logs]}
required-files: [{path: README, min-size: 1}]
required-indexes: [{path: papers, min-entries: 5, tier: optional}, extra]
host: {os: linux, container: true}";
    let mut expected = scene.load(workspace(whole)).unwrap().workspaces.remove(0);
    expected.view.read_only.push("./docs".into());
    assert_eq!(child(&scene, overrides).unwrap(), expected);
}

#[test]
fn hidden_and_read_only_rules_only_accumulate() {
    for overrides in [
        "{view: {remove: true}}",
        "{view: {hidden: {remove: true}}}",
        "{view: {hidden: [{path: ./private, remove: true}]}}",
        "{view: {hidden: ['!private']}}",
        "{view: {read-only: ['!./docs/notes.md']}}",
    ] {
        let error = child(&Scene::new(), overrides).unwrap_err();
        assert!(
            error.cause().contains("line 4") && error.cause().contains("accumulate"),
            "{error}"
        );
    }
    for overrides in ["{view: }", "{view: {hidden: []}}"] {
        assert_eq!(child(&Scene::new(), overrides).unwrap().view.hidden, ["./private"]);
    }
}

#[test]
fn a_missing_ambiguous_or_cyclic_parent_is_an_error() {
    refused(&workspace("inherits: no-such-parent"), 4, "no parent named `no-such-parent`");
    refused(&workspace("inherits: w"), 4, "cycle: `w` inherits `w`");
    refused(&workspace("overrides: {}"), 4, "no parent to override");
    let ring = "workspaces:\n- {name: a, inherits: b}\n- {name: b, inherits: a}";
    refused(ring, 3, "`a` inherits `b` inherits `a`");

    let scene = Scene::new();
    let error = child(&scene, "{required-files: [{path: REDME, remove: true}]}").unwrap_err();
    assert!(error.cause().contains("no `REDME` to remove"), "{error}");
    scene.write("copy.yaml", PARENT);
    let error = child(&scene, "{}").unwrap_err().to_string();
    assert!(error.contains("copy.yaml") && error.contains("parent.yml"), "{error}");
}

#[test]
fn rereading_follows_the_parent_and_no_newcomer() {
    let scene = Scene::new();
    scene.write("app/base.yaml", "workspace: {name: base, required-files: [a]}");
    let file = scene.write("app/wardfs.yaml", "workspace: {inherits: base}");
    let stored = load(&file).unwrap().workspaces.remove(0);
    assert_eq!(stored.view.read_only, ["/base.yaml"]);

    scene.write("app/another.yaml", "workspace: {name: base}");
    assert_eq!(reread(&stored, &|_| Ok(None)).unwrap(), None);
    scene.write("app/base.yaml", "workspace: {name: base, required-files: [a, b]}");
    assert_eq!(reread(&stored, &|_| Ok(None)).unwrap().unwrap().contract.items.len(), 2);
}
