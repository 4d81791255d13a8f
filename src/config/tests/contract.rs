use std::time::Duration;

use super::*;
use crate::config::contract::*;

fn only(keys: &str) -> Item {
    let mut items = loads(&workspace(keys)).contract.items;
    assert_eq!(items.len(), 1);
    items.remove(0)
}

#[test]
fn sizes_versions_and_times_are_read_as_meant() {
    for (written, bytes) in [("2GB", 2_000_000_000), ("2gb", 2_000_000_000), ("2 GiB", 2 << 30)] {
        let config =
            loads(&workspace(&format!("cache-policy: [{{name: c, max-size: {written}}}]")));
        let cache = config.contract.caches().next().unwrap();
        assert_eq!((&cache.path, cache.max_size), (&"var/cache/c".into(), Some(bytes)));
    }
    for (written, admitted, refused) in [("1.10", "1.10.2", "1.1"), ("'>= 1.8, < 2'", "1.9", "2.0")]
    {
        let item = only(&format!("required-toolchains:\n- name: t\n  version: {written}"));
        let Need::Toolchain(Toolchain { version: Some(range), binaries, .. }) = item.need else {
            panic!("{item:?}")
        };
        assert!(range.admits(admitted) && !range.admits(refused) && binaries == ["t"]);
    }
    for (written, millis) in [("2", 2000), ("0.5", 500), ("250ms", 250), ("1 minute", 60_000)] {
        let contract = loads(&workspace(&format!("drift-grace: {written}"))).contract;
        assert_eq!(contract.grace(), Duration::from_millis(millis));
    }
}

#[test]
fn a_path_under_the_root_means_the_workspace() {
    let scene = Scene::new();
    let absolute = |path| scene.path(path).display().to_string();
    for (written, meant) in [
        ("./a/../b/".to_owned(), "b".to_owned()),
        ("../app/b".to_owned(), "b".to_owned()),
        (absolute("app/b"), "b".to_owned()),
        ("../other".to_owned(), absolute("other")),
        (absolute("app2"), absolute("app2")),
    ] {
        let loaded = scene.load(workspace(&format!("required-files: [{written}]"))).unwrap();
        assert_eq!(loaded.workspaces[0].contract.items[0].need.path(), Some(&(&meant).into()));
    }
}

#[test]
fn an_item_s_setting_beats_the_workspace_s() {
    assert!(only("allow-symlink: true\nrequired-indexes: [a]").allow_symlink);
    assert!(
        !only("allow-symlink: true\nrequired-indexes: [{path: a, allow-symlink: no}]")
            .allow_symlink
    );
}

#[test]
fn a_wrong_item_is_told_what_to_be() {
    for (keys, words) in [
        ("required-indexes: [{min-entries: 3}]", "has no `path`"),
        ("required-indexes: [{path: a, min-entires: 3}]", "`min-entries`"),
        ("required-indexes: [{path: a, count: sqlite}]", "`sqlite:TABLE`"),
        ("required-indexes: [{path: a, version-file: v}]", "add `version`"),
        ("required-indexes: [{path: a, version: '>= x'}]", "not a version or a range"),
        ("required-indexes: [a, ./a]", "also declared on line 4"),
        ("required-toolchains: [{name: a, version: '=> 1'}]", "not a version or a range"),
        ("required-files: [{path: a, sha256: abc}]", "64 hex digits"),
        ("required-files: [{path: a, tier: maybe}]", "`required`, `optional`"),
        ("required-files: [{path: a, health: {}}]", "exactly one probe"),
        ("required-files: [{path: a, health: {url: a.example}}]", "`https://`"),
        ("required-files: [{path: a, health: {command: a, timeout: 0}}]", "from `1ms`"),
        ("required-toolchains: [{name: a, health: {mountpoint: true}}]", "with a `path`"),
        ("cache-policy: [{name: a, max-size: 2 lumps}]", "`2 lumps`"),
        ("cache-policy: [{name: a, persistence: session, min-free-blocks: 1}]", "cannot hold"),
        ("cache-policy: [{path: /tmp, persistence: session}]", "can be emptied"),
        ("on-drift: ignore", "`stop`, `rollback`, `warn`"),
    ] {
        refused(&workspace(keys), 4, words);
    }
}

#[test]
fn an_inline_secret_is_refused_without_being_repeated() {
    for item in [
        "{key: K, value: hunter2}",
        "{key: K, source: hunter2}",
        "K=hunter2",
        "{key: K=hunter2}",
        "{K=hunter2}",
        "{key: K, value:hunter2}",
    ] {
        let error = refused(&workspace(&format!("env-pinning: [{item}]")), 4, "inline value");
        assert!(!error.to_object("check").to_string().contains("hunter2"), "{error}");
    }
}

#[test]
fn a_pinned_secret_s_file_is_not_imported() {
    let config = loads(&workspace("env-pinning: [{key: K, source: 'file:./keys/k'}]"));
    assert_eq!(config.exclude, ["/keys/k"]);
}
