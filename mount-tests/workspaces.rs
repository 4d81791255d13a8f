//! Making workspaces, and picking one.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Sandbox, names};

#[test]
fn init_writes_a_file_that_create_takes() {
    let ward = Sandbox::new();
    ward.sh_in(&ward.root, "touch a; wardfs init; fails wardfs init; wardfs create");
    ward.mount();
    assert_eq!(names(&ward.mnt), ["a", "wardfs.yaml"]);
}

#[test]
fn status_and_list_describe_a_workspace_and_its_mounts() {
    let ward = Sandbox::mounted("");
    let (status, listed): (Value, Value) = (ward.json(&["status"]), ward.json(&["list"]));
    assert_eq!((&status["name"], &status["root"]), (&json!("demo"), &json!(ward.root)));
    assert_eq!(status["head_seq"], ward.events(&[]).len());
    assert_eq!(status["mounts"][0]["path"], json!(ward.mnt));
    assert!(fs::exists(status["audit_db"].as_str().unwrap()).unwrap());
    assert!(fs::exists(format!("/proc/{}", status["daemon_pid"])).unwrap());
    for member in ["name", "id", "head_seq", "mounts"] {
        assert_eq!(listed[member], status[member]);
    }
}

#[test]
fn the_flag_beats_the_variable_which_beats_the_directory() {
    let ward = Sandbox::mounted("mkdir inner");
    let second: Value = ward.json(&["create", "second"]);
    let picked = ward.sh(&format!(
        r#"picked() {{ wardfs status "$@" | awk '$1 == "workspace" {{ print $2 }}'; }}
        cd inner; picked
        picked -w {}
        export WARDFS_WORKSPACE=second; picked
        picked -w demo"#,
        second["id"]
    ));
    assert_eq!(picked, "demo\nsecond\nsecond\ndemo\n");
}

#[test]
fn the_workspaces_of_one_file_are_all_made_and_stay_apart() {
    let ward = Sandbox::new();
    let read = ward.sh_in(
        &ward.dir,
        "echo same > root/a; mkdir other
        echo 'workspaces: [{name: one, root: ./root}, {name: two, root: ./root}]' > both.yaml
        { wardfs create -c both.yaml; wardfs -w one mount mnt; wardfs -w two mount other
          echo changed | tee mnt/a other/a; wardfs -w one rollback base; wardfs gc; } > /dev/null
        cat mnt/a other/a",
    );
    assert_eq!(read, "same\nchanged\n");
    let ambiguous = ward.try_run(&["status", "--json"]).exits(2);
    assert!(ambiguous.contains("ambiguous_workspace"), "{ambiguous}");
}

#[test]
fn an_import_skips_the_store_and_other_mounts_and_says_so() {
    let ward = Sandbox::with_store("root/store");
    ward.run(&["create", "inner"]);
    ward.mkdir("root/mounted");
    ward.sh_in(&ward.root, "wardfs -w inner mount mounted; touch a mounted/b");
    let created: Value = ward.json(&["create", "demo", "--from", "."]);
    let warnings = created["warnings"].to_string();
    assert!(warnings.contains("store") && warnings.contains("mounted"), "{warnings}");
    ward.mount();
    assert_eq!(ward.sh("find -type f"), "./a\n");
}
