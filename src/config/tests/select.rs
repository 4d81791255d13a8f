use std::os::unix::fs::symlink;
use std::path::Path;

use super::*;
use crate::config::select::select_with;

const ONE: &str = "workspace: {name: one, root: app, view: {hidden: ['*.x']}}";
const TWO: &str = "workspaces:
- {name: a, root: app, view: {hidden: ['*.a']}}
- {name: b, view: {hidden: ['*.b']}}";

impl Scene {
    /// Runs at the top, with `shared.yaml` as the user's own file.
    fn select(&self, name: Option<&str>, from: Option<&str>, file: Option<&str>) -> Result<Loaded> {
        let selection = Selection {
            name,
            from: from.map(Path::new),
            file: file.map(Path::new),
            cwd: &self.path(""),
        };
        select_with(&selection, Some(&self.path("shared.yaml")), &|_| Ok(None))
    }

    /// Each workspace as `name:/root:hidden`, then a `!` for each warning.
    fn picks(&self, name: Option<&str>, from: Option<&str>, file: Option<&str>) -> String {
        let loaded = self.select(name, from, file).unwrap();
        let sum_up = |config: &WorkspaceConfig| {
            let root = config
                .root
                .as_ref()
                .map(|root| root.as_path().strip_prefix(self.path("")).unwrap());
            let root = root.map_or(String::new(), |root| format!("/{}", root.display()));
            format!("{}:{root}:{}", config.name, config.view.hidden.concat())
        };
        loaded.workspaces.iter().map(sum_up).collect::<Vec<_>>().join(" ")
            + &"!".repeat(loaded.warnings.len())
    }
}

fn scene_with(file: &str, text: &str) -> Scene {
    let scene = Scene::new();
    scene.write("other/file", "");
    scene.write(file, text);
    scene
}

#[test]
fn without_a_file_the_arguments_say_it_all() {
    let scene = Scene::new();
    symlink("app", scene.path("link")).unwrap();
    assert_eq!(scene.picks(None, Some("link/."), None), "app:/app:");
    assert_eq!(scene.picks(Some("n"), Some("app"), None), "n:/app:");
    assert_eq!(scene.picks(Some("n"), None, None), "n::");
    for name in [None, Some("../x")] {
        assert_eq!(scene.select(name, None, None).unwrap_err().reason(), Reason::BadUsage);
    }
}

#[test]
fn arguments_override_a_single_workspace() {
    let scene = scene_with("c.yaml", ONE);
    assert_eq!(scene.picks(None, None, Some("c.yaml")), "one:/app:*.x");
    assert_eq!(scene.picks(Some("n"), Some("other"), Some("c.yaml")), "n:/other:*.x");
}

#[test]
fn a_list_gives_all_or_the_one_asked_for() {
    let scene = scene_with("c.yaml", TWO);
    let file = Some("c.yaml");
    assert_eq!(scene.picks(None, None, file), "a:/app:*.a b::*.b");
    assert_eq!(scene.picks(Some("b"), Some("other"), file), "b:/other:*.b");
    assert_eq!(scene.picks(None, Some("app"), file), "a:/app:*.a");
    for (name, from, reason) in [
        (Some("c"), None, Reason::UnknownWorkspace),
        (None, Some("other"), Reason::AmbiguousWorkspace),
    ] {
        let error = scene.select(name, from, file).unwrap_err();
        assert_eq!((error.reason(), error.next_step()), (reason, Some("name one of: a, b")));
    }
}

#[test]
fn a_directory_s_own_file_comes_before_the_shared_one() {
    let scene = scene_with("shared.yaml", "not: valid");
    scene.write("app/wardfs.yaml", "workspace: {view: {hidden: ['*.own']}}");
    assert_eq!(scene.picks(None, Some("app"), None), "app:/app:*.own");
    assert_eq!(scene.picks(Some("n"), None, Some("app/wardfs.yaml")), "n:/app:*.own");

    let scene = scene_with("wardfs.yaml", TWO);
    for from in [None, Some(".")] {
        assert_eq!(scene.picks(None, from, None), "a:/app:*.a b:/:*.b");
        assert_eq!(
            scene.select(Some("c"), from, None).unwrap_err().reason(),
            Reason::UnknownWorkspace
        );
    }
}

#[test]
fn the_shared_file_applies_only_to_what_it_declares() {
    let scene = scene_with("shared.yaml", TWO);
    scene.write("b/file", "");
    assert_eq!(scene.picks(Some("a"), None, None), "a:/app:*.a");
    assert_eq!(scene.picks(None, Some("app"), None), "a:/app:*.a");
    assert_eq!(scene.picks(None, Some("b"), None), "b:/b:*.b");
    assert_eq!(scene.picks(Some("n"), None, None), "n::");
    assert_eq!(scene.picks(None, Some("other"), None), "other:/other:");

    scene.write("shared.yaml", "workspace: {view: {hidden: ['*.all']}}");
    assert_eq!(scene.picks(None, Some("other"), None), "other:/other:*.all");
}

#[test]
fn a_view_is_never_passed_over_in_silence() {
    assert_eq!(scene_with("shared.yaml", TWO).picks(Some("n"), Some("app"), None), "n:/app:!");
    assert_eq!(scene_with("shared.yaml", ONE).picks(Some("n"), None, None), "n::!");

    let scene = scene_with("wardfs.yaml", ONE);
    assert_eq!(scene.picks(None, Some("app"), None), "app:/app:!");
    assert_eq!(scene.picks(None, Some("."), None), "one:/:*.x!");
    scene.write("app/wardfs.yaml", ONE);
    assert_eq!(scene.picks(None, None, None), "one:/app:*.x!");

    let misnamed = scene_with("app/wardfs.yml", ONE);
    let dangling = Scene::new();
    symlink("gone", dangling.path("app/wardfs.yaml")).unwrap();
    for scene in [misnamed, dangling] {
        assert_eq!(scene.select(None, Some("app"), None).unwrap_err().reason(), Reason::BadConfig);
    }
}

#[test]
fn only_a_root_that_is_used_must_exist() {
    let scene =
        scene_with("c.yaml", "workspaces:\n- {name: a, root: app}\n- {name: b, root: ./gone}");
    assert_eq!(scene.picks(Some("a"), None, Some("c.yaml")), "a:/app:");
    assert_eq!(scene.picks(Some("b"), Some("other"), Some("c.yaml")), "b:/other:");
    let error = scene.select(None, None, Some("c.yaml")).unwrap_err();
    assert_eq!((error.reason(), &details(&error)["line"]), (Reason::MissingRoot, &3.into()));
    for from in ["gone", "other/file", "other/file/x"] {
        assert_eq!(scene.select(None, Some(from), None).unwrap_err().reason(), Reason::MissingRoot);
    }
    assert_eq!(
        scene.select(None, None, Some("gone.yaml")).unwrap_err().reason(),
        Reason::BadConfig
    );
}

#[test]
fn a_tilde_is_the_home_directory() {
    let home = RawPath::from(&std::env::home_dir().unwrap().canonicalize().unwrap());
    for root in ["~", "~/", "'~/.'"] {
        assert_eq!(loads(&format!("workspace:\n  root: {root}")).root.as_ref(), Some(&home));
    }
}
