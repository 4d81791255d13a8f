//! Bad input gets one clear message, and changes nothing.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Sandbox, names};

/// Runs a command in both output forms, and returns the error's `details`.
#[track_caller]
fn assert_rejected(ward: &Sandbox, args: &[&str], reason: &str, mentions: &[&str]) -> Value {
    let state = || (ward.run(&["list", "--json"]), ward.mounts());
    let before = state();
    let status = if reason == "mount_busy" { 3 } else { 2 };

    let plain = ward.try_run(args);
    assert_eq!(plain.exits(status), "");
    assert_eq!(plain.stderr.lines().filter(|line| line.starts_with("error")).count(), 1, "{plain}");
    assert!(mentions.iter().all(|part| plain.stderr.contains(part)), "{mentions:?} in {plain}");

    let object = ward.try_run(&[&["--json"], args].concat()).exits(status);
    let error = serde_json::from_str::<Value>(&object).unwrap()["error"].take();
    assert_eq!(error["reason_code"], reason, "{error}");
    for member in ["taxonomy", "stage", "source", "recoverability", "message"] {
        assert!(error[member].is_string(), "{member} in {error}");
    }
    assert_eq!(state(), before);
    error["details"].clone()
}

#[track_caller]
fn assert_bad_file(ward: &Sandbox, yaml: &str, reason: &str, mentions: &[&str]) -> Value {
    fs::write(ward.root.join("wardfs.yaml"), yaml).unwrap();
    let details = assert_rejected(ward, &["create"], reason, mentions);
    assert!(!ward.store.exists());
    details
}

#[test]
fn a_misspelt_key_is_named_with_its_line_and_the_nearest_key() {
    let yaml = "workspace:\n  view:\n    hiden: [./private]\n";
    let details = assert_bad_file(&Sandbox::new(), yaml, "bad_config", &["hiden", "hidden", "3"]);
    assert_eq!((&details["line"], &details["nearest"]), (&json!(3), &json!("hidden")));
}

#[test]
fn a_host_path_in_a_view_is_refused() {
    let ward = Sandbox::new();
    let path = format!("{}/private", ward.root.display());
    let yaml = format!("workspace:\n  view:\n    hidden: [{path}]\n");
    assert_bad_file(&ward, &yaml, "bad_config", &[&path, "./private"]);
}

#[test]
fn a_missing_root_is_refused() {
    let ward = Sandbox::new();
    assert_rejected(&ward, &["create", "--from", "absent"], "missing_root", &["absent"]);
    assert_bad_file(&ward, "workspace: {root: ./absent}", "missing_root", &["absent"]);
}

#[test]
fn an_unknown_workspace_lists_the_known_ones() {
    let ward = Sandbox::mounted("");
    let spare = ward.mkdir("spare");
    for command in [&["status"][..], &["log"], &["snapshot"], &["mount", spare.to_str().unwrap()]] {
        let args = [&["-w", "dmeo"], command].concat();
        assert_rejected(&ward, &args, "unknown_workspace", &["dmeo", "demo"]);
    }
}

#[test]
fn a_workspace_is_not_created_twice() {
    let ward = Sandbox::mounted("");
    assert_rejected(&ward, &["create", "demo", "--from", "."], "workspace_exists", &["demo"]);
}

#[test]
fn an_unknown_ref_is_refused_by_every_command() {
    let ward = Sandbox::mounted("touch a");
    ward.mkdir("spare");
    for reference in ["absent", "s999", "@999", "1999-01-01T00:00:00Z"] {
        for args in [
            &["rollback", reference][..],
            &["diff", reference],
            &["pin", reference],
            &["show", &format!("{reference}:a")],
            &["export", "../out", "--at", reference],
            &["mount", "../spare", "--at", reference],
        ] {
            assert_rejected(&ward, args, "unknown_ref", &[reference]);
        }
    }
    assert!(!ward.dir.join("out").exists());
}

#[test]
fn a_label_that_is_a_path_or_another_ref_is_refused() {
    let ward = Sandbox::mounted("");
    for label in ["../x", "a/b", "s12", "@3", "base", "green", "two words", "1st"] {
        assert_rejected(&ward, &["snapshot", label], "bad_label", &[label]);
    }
}

#[test]
fn a_path_that_is_unknown_or_outside_is_refused() {
    let ward = Sandbox::mounted("");
    assert_rejected(&ward, &["show", "base:absent"], "unknown_path", &["absent"]);
    assert_rejected(&ward, &["rollback", "base", "absent"], "unknown_path", &["absent"]);
    assert_rejected(&ward, &["rollback", "base", "../home"], "unknown_path", &["outside"]);
}

#[test]
fn a_mount_point_must_be_a_free_directory_outside_the_root() {
    let ward = Sandbox::mounted("mkdir inner");
    ward.sh_in(&ward.dir, "mkdir full; touch file full/a; ln -s root/inner link");
    for (dir, why) in [
        ("../absent", "absent"),
        ("../file", "directory"),
        ("../full", "not empty"),
        ("../mnt", "busy"),
        ("../mnt/inner", "inside the mount"),
        (".", "inside the root"),
        ("inner", "inside the root"),
        ("../link", "inside the root"),
        ("../store/packs", "inside the store"),
    ] {
        assert_rejected(&ward, &["mount", dir], "bad_mount_point", &[why]);
    }
    assert_rejected(&ward, &["unmount", "../full"], "not_mounted", &["full"]);
}

#[test]
fn a_mount_in_use_stays_and_its_user_is_named() {
    let ward = Sandbox::mounted("");
    let mut shell = ward.spawn("echo here; read -r");
    shell.line();
    let details = assert_rejected(&ward, &["unmount", "../mnt"], "mount_busy", &["bash", "--lazy"]);
    assert_eq!(details["pids"], json!([shell.pid()]));
    assert_rejected(&ward, &["stop"], "mount_busy", &["unmount"]);
    ward.run(&["unmount", "--lazy", "../mnt"]);
    assert_eq!(ward.mounts(), []);
}

#[test]
fn an_export_never_overwrites() {
    let ward = Sandbox::mounted("touch mine");
    ward.sh("touch new");
    assert_rejected(&ward, &["export", "."], "bad_usage", &["empty"]);
    assert_eq!(names(&ward.root), ["mine"]);
}

#[test]
fn without_fuse_mount_and_doctor_name_the_fix() {
    let said = Sandbox::new().isolated(
        r#"mount -t tmpfs without-fuse /dev; mknod -m 666 /dev/null c 1 3
        mkdir root mnt; wardfs create demo --from root > /dev/null
        before=$(wardfs list --json)
        wardfs -w demo mount mnt --json || echo $?
        wardfs doctor --json || echo $?
        test "$(wardfs list --json)" = "$before""#,
    );
    let parse = |line| serde_json::from_str::<Value>(line).unwrap();
    let [mount, mount_status, doctor, doctor_status] = &Vec::from_iter(said.lines().map(parse))[..]
    else {
        panic!("{said}")
    };
    assert_eq!((&mount["error"]["reason_code"], mount_status), (&json!("no_fuse"), &json!(3)));
    assert_eq!((&doctor["checks"][0]["status"], doctor_status), (&json!("problem"), &json!(1)));
    for advice in [&mount["error"]["message"], &doctor["checks"][0]["fix"]] {
        assert!(advice.as_str().unwrap().contains("modprobe fuse"), "{advice}");
    }
}
