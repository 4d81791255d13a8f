use std::os::unix::fs::symlink;

use super::*;
use crate::view::View;
use crate::view::tests::{random_patterns, small_paths};

/// The first list is on line 5 and the second on line 6.
fn view(first: &str, second: &str) -> String {
    workspace(&format!("view:\n  {first}\n  {second}"))
}

#[test]
fn host_paths_are_refused() {
    for pattern in ["~/secrets", "~", "'!~/a'", "$HOME/.ssh"] {
        refused(&workspace(&format!("exclude:\n  - {pattern}")), 5, "is a path on the host");
    }
    refused(&view("hidden: [../other]", ""), 5, "`..`");

    let scene = Scene::new();
    symlink("app", scene.path("link")).unwrap();
    for (path, advice) in
        [("app/private", "`./private`"), ("link/a/*.pem", "`./a/*.pem`"), ("app", "`./`")]
    {
        let list = format!("[{:?}]", scene.path(path));
        for keys in [format!("view: {{hidden: {list}}}"), format!("exclude: {list}")] {
            let error = scene.load(workspace(&keys)).unwrap_err();
            assert!(error.next_step().unwrap().ends_with(advice), "{error}");
            assert_eq!(details(&error)["line"], 4);
        }
    }
    assert_eq!(loads(&view("hidden: [/private, '~*', ./~]", "")).view.hidden.len(), 3);
}

#[test]
fn patterns_that_cannot_work_are_refused() {
    refused(&view("hidden:", "  - 'a[b'"), 6, "not a valid glob");
    refused(&view("hidden: [.]", ""), 5, "use `default: hidden`");
    refused(&workspace("exclude: [/]"), 4, "the whole workspace");
    refused(&view("read_write: [./wardfs.yaml]", ""), 5, "!wardfs.yaml");
    loads(&view("read_write: [./wardfs.yaml]", "read_only: ['!wardfs.yaml']"));
}

#[test]
fn a_wholly_shadowed_rule_is_refused() {
    for (looser, stricter) in [
        ("read_write: [./a]", "read_only: [./a]"),
        ("read_write: [./a/b]", "read_only: [a/]"),
        ("read_write: [src]", "read_only: [.]"),
        ("read_write: [a/**/*.md]", "hidden: [a/*]"),
        ("read_write: [a/x.pem]", "hidden: ['*.pem']"),
        ("read_only: ['*.pem']", "hidden: ['**/*.pem']"),
        ("read_only: [./a/b]", "hidden: [./a, '!.env']"),
        ("read_write: [./a/b]", "read_only: [./a, '!./a/c']"),
    ] {
        refused(&view(looser, stricter), 5, "(line 6) is stricter");
    }
    for (looser, stricter) in [
        ("read_write: [./a]", "hidden: [./a/b]"),
        ("read_write: [a]", "hidden: [./a]"),
        ("read_write: ['*.md']", "read_only: [./docs]"),
        ("read_write: [./a]", "read_only: [./a, '!./a/c']"),
        ("read_only: [./a/b]", "hidden: [./a/*, '!./a/b']"),
    ] {
        loads(&view(looser, stricter));
    }
}

#[test]
fn an_exception_beneath_a_hidden_directory_is_refused() {
    refused(&view("hidden: [./a/,", "  '!./a/b']"), 6, "`./a/*`");
    refused(&view("hidden: [a/**, '!a/b/c']", ""), 5, "`dir/*`");
    refused(&workspace("exclude: [a, '!a/**/*.md']"), 4, "`a/*`");
    for list in
        ["[a/*, '!a/b']", "[a/*, '!a/b', a/b/*, '!a/b/c']", "[a, '!.env']", "[a/**, '!a/**/*.md']"]
    {
        loads(&view(&format!("hidden: {list}"), ""));
    }
}

#[test]
fn a_rule_refused_as_having_no_effect_has_none() {
    let (scene, paths) = (Scene::new(), small_paths());
    let mut rng = fastrand::Rng::with_seed(3);
    let mut refusals = 0;
    for _ in 0..1500 {
        let mut lists: [_; 3] = std::array::from_fn(|_| random_patterns(&mut rng));
        lists[2].extend(random_patterns(&mut rng));
        let [read_write, read_only, hidden] = &lists;
        let text = view(
            &format!("read_write: {read_write:?}\n  read_only: {read_only:?}"),
            &format!("hidden: {hidden:?}"),
        );
        let Err(error) = scene.load(&text) else { continue };
        assert!(error.cause().contains("has no effect"), "{error}");
        refusals += 1;
        let compile = |[read_write, read_only, hidden]: [Vec<String>; 3]| {
            View::new(&ViewConfig {
                read_write: Some(read_write),
                read_only,
                hidden,
                ..Default::default()
            })
            .unwrap()
        };
        let (with, details) = (compile(lists.clone()), details(&error));
        lists[details["line"].as_u64().unwrap() as usize - 5]
            .retain(|rule| details["pattern"] != *rule);
        let without = compile(lists);
        for (path, is_dir) in paths.iter().flat_map(|path| [(path, false), (path, true)]) {
            let class = |view: &View| view.standing(path.as_bytes(), is_dir).class();
            assert_eq!(class(&with), class(&without), "{path} {is_dir}\n{text}{error}");
        }
    }
    assert!(refusals > 200, "{refusals}");
}

#[test]
fn a_literal_path_that_does_not_exist_is_a_warning() {
    let scene = Scene::new();
    scene.write("app/a/deep", "");
    let text = view("hidden: [./a/deep, deep, '*.none', \"./typo\\e\"]", "read_only: [absent]");
    let (file, root) = (scene.path("c.yaml"), scene.path("app"));
    let warning = |line, pattern| {
        format!("{}, line {line}: `{pattern}` does not exist in {}", file.display(), root.display())
    };
    assert_eq!(
        scene.load(text).unwrap().warnings,
        [warning(6, "absent"), warning(5, "./typo\\u{1b}")]
    );
}

#[test]
fn a_path_through_a_symlink_is_a_warning() {
    let scene = Scene::new();
    scene.write("app/v2/keys", "");
    symlink("v2", scene.path("app/current")).unwrap();
    let warnings = scene.load(view("hidden: [./current/keys, ./v2/keys]", "")).unwrap().warnings;
    assert!(matches!(&warnings[..], [only] if only.contains("symlink to v2/keys")), "{warnings:?}");
}
