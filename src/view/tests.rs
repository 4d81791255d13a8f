use ignore::gitignore::GitignoreBuilder;
use serde_json::{Value, json};

use super::Class::{Ask, Hidden, ReadOnly, ReadWrite};
use super::*;
use crate::error::Reason;

fn view(config: Value) -> View {
    View::new(&serde_json::from_value(config).unwrap()).unwrap()
}

/// A path that ends in a slash is a directory.
fn standing(view: &View, path: &str) -> Standing {
    view.standing(path.trim_end_matches('/').as_bytes(), path.ends_with('/'))
}

#[track_caller]
fn expect(view: &View, class: Class, paths: &str) {
    for path in paths.split(' ') {
        assert_eq!(standing(view, path).class(), class, "{path}");
    }
}

fn list(pattern: &str) -> Result<Patterns> {
    Patterns::new(&[pattern.to_owned()])
}

#[test]
fn the_default_view_guards_only_secrets_and_the_configuration() {
    let plain = view(json!({"secrets": [".env", "a/[b]*%FF"]}));
    expect(&plain, ReadWrite, "/ src/a.rs a/.env a/wardfs.yaml a/b");
    expect(&plain, ReadOnly, "wardfs.yaml");
    assert_eq!(plain.rule(standing(&plain, ".env")), "hidden: .env (secret file)");
    assert_eq!(plain.standing(b"a/[b]*\xFF", false).class(), Hidden);
    assert!(plain.hides_anything() && plain.snapshots());

    let lifted = view(json!({
        "secrets": [".env"], "hidden": ["!.env"], "read_only": ["!wardfs.yaml"], "snapshots": false,
    }));
    expect(&lifted, ReadWrite, ".env wardfs.yaml");
    assert!(!lifted.hides_anything() && !lifted.snapshots());
}

#[test]
fn an_agents_rules_only_tighten_the_workspaces() {
    let shared = view(json!({"secrets": [".env"], "read_only": ["./docs"], "ask": ["./src/ci"]}));
    let own = json!({"read_write": ["./src", "*.md", "./a/b"], "hidden": ["!.env", "./src/x"]});
    let view = shared.for_agent("coder", &serde_json::from_value(own).unwrap()).unwrap();
    expect(&view, ReadWrite, "src/a.rs a.md");
    expect(&view, Ask, "src/ci/job");
    expect(&view, ReadOnly, "docs/a.md other wardfs.yaml");
    expect(&view, Hidden, ".env src/x/y");
    assert_eq!(view.rule(standing(&view, "docs/a")), "read_only: ./docs");
    assert_eq!(view.rule(standing(&view, "other")), "default: read_only (agent coder)");
    assert!(view.may_create_dir(b"a") && !view.may_create_dir(b"src/ci"));
}

#[test]
fn an_exception_for_a_directory_does_not_lift_a_secret_in_it() {
    let view = view(json!({"secrets": ["a/open/.env"], "hidden": ["a/*", "!a/open"]}));
    expect(&view, Hidden, "a/open/.env a/shut/x");
    expect(&view, ReadWrite, "a/ a/open/x");
}

#[test]
fn the_strictest_class_wins_and_names_its_rule() {
    let view =
        view(json!({"read_write": ["./out"], "read_only": ["*.lock"], "hidden": ["./out/keys"]}));
    for (path, class, rule) in [
        ("/", ReadOnly, "default: read_only"),
        ("a/out/x", ReadOnly, "default: read_only"),
        ("out/a/b", ReadWrite, "read_write: ./out"),
        ("out/a.lock", ReadOnly, "read_only: *.lock"),
        ("out/keys/a.lock", Hidden, "hidden: ./out/keys"),
    ] {
        let standing = standing(&view, path);
        assert_eq!((standing.class(), view.rule(standing)), (class, rule), "{path}");
    }
}

#[test]
fn within_a_class_the_deepest_match_wins_except_beneath_a_hidden_directory() {
    let view = view(json!({
        "read_only": ["!docs/notes.md", "docs", "!docs/wip", "docs/wip/final"],
        "hidden": ["private", "!private/a"],
    }));
    expect(&view, ReadWrite, "docs/notes.md docs/wip/a");
    expect(&view, ReadOnly, "docs/ docs/a.md docs/wip/final/a");
    expect(&view, Hidden, "private/a");
}

#[test]
fn the_top_can_be_listed_but_not_hidden() {
    expect(&view(json!({"read_write": []})), ReadOnly, "/ a");
    expect(&view(json!({"read_write": ["."]})), ReadWrite, "/ a/b");
    expect(&view(json!({"read_only": ["./"], "default": "hidden"})), ReadOnly, "/ a wardfs.yaml");
    expect(&view(json!({"hidden": ["**"]})), ReadWrite, "/");
    assert!(View::new(&ViewConfig { hidden: vec!["/".into()], ..Default::default() }).is_err());
}

#[test]
fn under_default_hidden_listed_paths_can_be_reached() {
    let view =
        view(json!({"default": "hidden", "read_write": ["a/b/out"], "read_only": ["d/*.md"]}));
    expect(&view, ReadOnly, "/ a/ a/b/ d/ d/x.md");
    expect(&view, ReadWrite, "a/b/out/x");
    expect(&view, Hidden, "a a/x a/c/ d/x.rs d/e/ z/ wardfs.yaml");
    assert!(view.hides_anything() && view.may_create_dir(b"a/b"));
}

#[test]
fn directories_on_the_way_to_a_writable_path_can_be_made() {
    let view = view(json!({
        "read_write": ["./a/b/out", "out/**", "*.md", "ro/x/y", "h/x", "!not/x"],
        "read_only": ["./ro"],
        "hidden": ["./h"],
    }));
    for path in ["a", "a/b", "a/b/out", "out"] {
        assert!(view.may_create_dir(path.as_bytes()), "{path}");
    }
    for path in ["b", "a/c", "ro", "ro/x", "ro/x/y", "h", "not"] {
        assert!(!view.may_create_dir(path.as_bytes()), "{path}");
    }
}

#[test]
fn only_rules_that_depend_on_position_hold_a_directory() {
    let view = view(json!({
        "hidden": ["*.pem", "**/*.key", "vault/**", "**/conf/token"],
        "read_only": ["docs/**"],
        "secrets": ["api/.env"],
    }));
    assert!(view.moves_freely(b"src", b"lib/src") && view.moves_freely(b"ap", b"apis"));
    for held in ["vault", "docs", "a/conf", "api", "a.pem"].map(str::as_bytes) {
        assert!(!view.moves_freely(held, b"x") && !view.moves_freely(b"x", held));
    }
}

#[test]
fn wildcards_match_any_bytes() {
    for pattern in ["*.pem", "**/*.pem", "a/**", "a/**/*.p?m", "a/*/*", "*.{key,pem}", "*[!x].pem"]
    {
        for path in [&b"a/b\n/c\nd.pem"[..], b"a/\xFF/\xFE\xC0.pem", "a/文/件.pem".as_bytes()] {
            assert!(list(pattern).unwrap().matches(path, false), "{pattern} {path:?}");
        }
    }
    assert!(!list("*.pem").unwrap().matches(b"a.pem\nb", false));
    assert!(list("a*").unwrap().matches(b"x/a.", false));
}

#[test]
fn spellings_of_a_path() {
    for (pattern, path, expected) in [
        ("./a", "a", true),
        ("./a", "b/a", false),
        (".//a/./b", "a/b", true),
        ("a", "a/b", false),
        ("a/", "a", false),
        ("./a/", "a", false),
        ("#a", "#a", true),
        (r"\!a", "!a", true),
        (r"a\*", "ab", false),
        ("app/[id]", "app/[id]", true),
        ("{{name}}", "{{name}}", true),
        (".env{,.local}", ".env", true),
    ] {
        assert_eq!(list(pattern).unwrap().matches(path.as_bytes(), false), expected, "{pattern}");
    }
}

#[test]
fn bad_patterns_are_refused() {
    let nested = "{a,".repeat(250) + &"}".repeat(250);
    let (long, deep) = ("a".repeat(1025), "a/".repeat(61));
    for pattern in ["", "!", "../a", "a/../b", "a[", "{a/b,c}", "a\\", &nested, &long, &deep] {
        assert_eq!(list(pattern).unwrap_err().reason(), Reason::BadConfig, "{pattern}");
    }
    let deepest = "a/".repeat(59);
    assert!(
        list(&format!("{deepest}**")).unwrap().matches(format!("{deepest}b").as_bytes(), false)
    );
}

pub fn random_patterns(rng: &mut fastrand::Rng) -> Vec<String> {
    let pattern = |rng: &mut fastrand::Rng| {
        let parts = ["a", "a", "b", "b", "c.k", "*", "*.k", "**"];
        let names: Vec<_> = (0..rng.usize(1..4)).map(|_| rng.choice(parts).unwrap()).collect();
        let start = rng.choice(["", "", "/", "!", "!/"]).unwrap();
        format!("{start}{}{}", names.join("/"), rng.choice(["", "", "", "/"]).unwrap())
    };
    (0..rng.usize(..3)).map(|_| pattern(rng)).collect()
}

/// Every path of up to three names, shortest first.
pub fn small_paths() -> Vec<String> {
    let names = ["a", "b", "c.k", "z"];
    let mut paths = names.map(String::from).to_vec();
    for parent in 0..4 + 16 {
        paths.extend(names.map(|name| format!("{}/{name}", paths[parent])));
    }
    paths
}

#[test]
fn patterns_agree_with_the_ignore_crate() {
    let mut rng = fastrand::Rng::with_seed(1);
    let paths = small_paths();
    for _ in 0..400 {
        let texts = random_patterns(&mut rng);
        let mut reference = GitignoreBuilder::new("");
        for text in &texts {
            reference.add_line(None, text).unwrap();
        }
        let (ours, reference) = (Patterns::new(&texts).unwrap(), reference.build().unwrap());
        for (path, is_dir) in paths.iter().flat_map(|path| [(path, false), (path, true)]) {
            let expected = reference.matched(path, is_dir).is_ignore();
            assert_eq!(
                ours.matches(path.as_bytes(), is_dir),
                expected,
                "{texts:?} {path} {is_dir}"
            );
        }
    }
}

#[test]
fn a_free_move_changes_no_class() {
    let mut rng = fastrand::Rng::with_seed(2);
    let paths = small_paths();
    let mut free_moves = 0;
    for _ in 0..600 {
        let config = json!({
            "read_write": rng.bool().then(|| random_patterns(&mut rng)),
            "read_only": random_patterns(&mut rng),
            "hidden": random_patterns(&mut rng),
            "default": rng.choice([None, Some(ReadWrite), Some(ReadOnly), Some(Hidden)]),
            "secrets": [rng.choice(&paths)],
        });
        let view = view(config.clone());
        for _ in 0..4 {
            let (from, to) = (&paths[rng.usize(..20)], &paths[rng.usize(..20)]);
            if !view.moves_freely(from.as_bytes(), to.as_bytes()) {
                continue;
            }
            free_moves += 1;
            for (rest, slash) in paths.iter().flat_map(|path| [(path, ""), (path, "/")]) {
                let class = |dir| standing(&view, &format!("{dir}/{rest}{slash}")).class();
                assert_eq!(class(from), class(to), "{config} {from} -> {to}: {rest}{slash}");
            }
        }
    }
    assert!((400..2000).contains(&free_moves), "{free_moves}");
}

#[test]
fn only_patterns_about_a_repository_reach_into_it() {
    let rules =
        view(json!({"hidden": ["*.key", "logs/"], "read_only": ["*/config", "{.git,.hg}/hooks"]}));
    expect(&rules, ReadWrite, ".git/refs/a.key a/.git/logs/HEAD .git/config");
    expect(&rules, ReadOnly, ".git/hooks/pre-push a/config");
    expect(&rules, Hidden, "a.git/a.key logs/.git/HEAD");
    assert!(!rules.moves_freely(b"a/b/c", b"a/b/.git"));
    expect(&view(json!({"hidden": ["*", "!*/", "!*.md"]})), Hidden, ".git/objects/ab/cd");
}
