//! The checks that need only files, against a plain root.

use std::os::unix::fs::symlink;
use std::process::Command;

use tempfile::TempDir;

use super::*;
use crate::config;

/// The violations, as `key: found`, of a contract on a root that a script has filled.
fn violations(script: &str, keys: &str) -> Vec<String> {
    let dir = TempDir::new().unwrap();
    let top = dir.path().canonicalize().unwrap();
    std::fs::create_dir(top.join("root")).unwrap();
    symlink("root", top.join("alias")).unwrap();
    assert!(
        Command::new("sh")
            .args(["-ec", script])
            .current_dir(top.join("root"))
            .status()
            .unwrap()
            .success()
    );
    std::fs::write(top.join("c.yaml"), format!("workspace: {{root: root, {keys}}}")).unwrap();
    let config = config::load(&top.join("c.yaml")).unwrap().workspaces.remove(0);
    let root = config.root.as_ref().unwrap();
    let mut checker = Checker {
        files: &mut Plain::root(root, &config.exclude).unwrap(),
        host: Plain::host(None),
        root: Some(root),
        view: &View::new(&config.view).unwrap(),
        warm: &BTreeSet::new(),
        surroundings: None,
    };
    let results = checker.check_all(&Vec::from_iter(&config.contract.items)).unwrap();
    let brief = |it: Finding| {
        format!(
            "{}: {}",
            it.key.replacen(&it.item, "", 1),
            it.found.replace(top.to_str().unwrap(), "")
        )
    };
    verdict(&config, &results).violations.into_iter().map(brief).collect()
}

#[test]
fn entries_are_counted_as_the_index_says() {
    let rows = "sqlite3 i 'create table \"a b\"(x); insert into \"a b\" values (1), (2)'";
    let unsaved = "printf '%s\\n' '.dbconfig no_ckpt_on_close on' 'pragma journal_mode=wal;' \
                   'create table t(x); insert into t values (1);' | sqlite3 i > /dev/null; test -s i-wal";
    for (script, count, found) in [
        (
            "mkdir -p i/a/b; echo > i/a/b/c; echo > i/d; touch i/e; ln -s d i/f; mkfifo i/g",
            "files",
            "2",
        ),
        ("echo > i", "files", "1"),
        (r"printf '\357\273\277\r\na\r\n \r\nb' > i", "lines", "2"),
        ("mkdir i; seq 2 > i/a; seq 3 > i/b", "lines", "5"),
        ("truncate -s 1M i", "lines", "0"),
        ("mkfifo i", "lines", "a FIFO"),
        (rows, "'sqlite:a b'", "2"),
        (rows, "sqlite:t", "no such table: t"),
        (unsaved, "sqlite:t", "1"),
        ("seq 999 > i", "sqlite:t", "file is not a database"),
    ] {
        let keys = |least| {
            format!("required-indexes: [{{path: i, count: {count}, min-entries: {least}}}]")
        };
        assert_eq!(violations(script, &keys("9")), [format!(".min-entries: {found}")], "{script}");
        if found.parse::<u64>().is_ok() {
            assert_eq!(violations(script, &keys(found)), [""; 0], "{script}");
        }
    }
}

#[test]
fn what_an_import_would_leave_out_does_not_count() {
    let keys = "exclude: ['*.bin', j], required-indexes: [i, j]";
    assert_eq!(
        violations("mkdir i j; echo > i/a.bin; echo > j/a", keys),
        [".min-entries: 0", ": nothing"]
    );
}

#[test]
fn a_version_is_the_text_of_its_file() {
    for (text, keys, found) in [
        (r"\357\273\2771.10\r\n", "version: 1.10", None),
        ("1.1", "version: 1.10", Some("1.1")),
        ("build 4.2", "version: '>= 4'", None),
        ("3", "version: '>= 4', version-file: VERSION", Some("3")),
        ("", "version: 1", Some("an empty file")),
        ("1", "version: 1, version-file: other", Some("no file other")),
    ] {
        let script = format!("mkdir i; echo > i/a; printf '{text}' > i/VERSION");
        let expected = Vec::from_iter(found.map(|found| format!(".version: {found}")));
        assert_eq!(
            violations(&script, &format!("required-indexes: [{{path: i, {keys}}}]")),
            expected
        );
    }
}

#[test]
fn a_symlink_is_followed_only_where_that_is_allowed() {
    let script = "mkdir -p full/i empty/i ../outside/i; echo > full/i/a; echo > ../outside/i/a
        ln -s full a; ln -s ../outside b; ln -s \"$PWD/../alias/empty\" c; ln -s d d; ln -s gone e";
    let keys = "required-indexes: [a/i, b/i, c/i, d/i, e/i]";
    let refused = violations(script, keys);
    assert_eq!((refused.len(), &refused[0][..]), (5, ".allow-symlink: a symlink from a to full"));
    let followed = violations(script, &format!("allow-symlink: true, {keys}"));
    assert_eq!(followed, [".min-entries: 0", ": a loop of symlinks", ": nothing"]);
}

#[test]
fn a_symlink_does_not_show_what_its_target_holds() {
    let keys = "allow-symlink: true, required-indexes: [{path: i, version: 1}]";
    let found =
        violations("mkdir i; echo > i/a; echo hunter2 > .env; ln -s ../.env i/VERSION", keys);
    assert_eq!(found, [".version: another in .env"]);
}

#[test]
fn each_attribute_of_a_file_is_checked() {
    let abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let script = "printf abc > f; ln -s f l; touch r; chmod 444 r";
    let holding = format!(
        "required-files: [{{path: f, min-size: 3, sha256: {abc}, writable: true}}, {{path: l, type: symlink}}]"
    );
    assert_eq!(violations(script, &holding), [""; 0]);
    let failing = format!(
        "view: {{read_only: [f]}}, required-files: [{{path: f, min-size: 4, sha256: '{}', writable: true}},
         {{path: ., type: file}}, {{path: r, writable: true}}, {{path: /proc, health: {{mountpoint: true}}}},
         {{path: /proc/sys/fs, health: {{mountpoint: true}}}}, {{path: gone, tier: optional}}]",
        "0".repeat(64)
    );
    let expected = [
        ".min-size: 3 bytes",
        &format!(".sha256: {abc}"),
        ".writable: read-only",
        ".type: a directory",
        ".writable: read-only",
        ".health: nothing mounted there",
    ];
    assert_eq!(violations(script, &failing), expected);
}

#[test]
fn a_path_that_never_answers_is_given_up_on_and_not_asked_again() {
    let mut host = Plain::host(None);
    host.timeout = std::time::Duration::from_millis(1);
    let hang = |_: &std::path::Path| -> std::io::Result<()> {
        loop {
            std::thread::park();
        }
    };
    let path = &RawPath::from("/proc/a/share/that/is/gone");
    assert!(host.ask(path, hang).unwrap_err().cause().starts_with("no answer"));
    host.timeout = std::time::Duration::MAX;
    assert!(host.ask(path, hang).is_err());
}
