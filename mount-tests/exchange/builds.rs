//! After each command, build tools rebuild what they should and nothing else.

use crate::harness::Sandbox;

const PROJECT: &str = r#"git init -q; printf '*.o\nall\n' > .gitignore
    printf 'all: a.o b.o\n\t@cat a.o b.o > all\n%%.o: %%.c shared.h\n\t@echo $@; cat $^ > $@\n' > Makefile
    echo a > a.c; echo b > b.c; echo h > shared.h; git add .; git commit -qm one"#;

/// What `make` rebuilds, after which its result must be that of a clean build.
const MAKE: &str = "make -s | xargs; cat a.c shared.h b.c shared.h | cmp - all";

#[test]
fn make_rebuilds_just_what_each_command_changed() {
    let ward = Sandbox::mounted(&format!("{PROJECT}; make"));
    assert_eq!(ward.sh(MAKE), "\n");
    ward.user("echo user > a.c; touch -d @1000 a.c; wardfs sync; touch a.c; make");
    assert_eq!(ward.sh(MAKE), "a.o\n");

    ward.step("echo agent > b.c");
    assert_eq!(ward.sh(MAKE), "b.o\n");
    for command in ["undo", "redo"] {
        assert_eq!(ward.sh(&format!("wardfs {command} > /dev/null; {MAKE}")), "b.o\n");
    }
    assert_eq!(ward.user(&format!("wardfs apply > /dev/null; {MAKE}")), "b.o\n");
    assert_eq!(ward.user(&format!("wardfs apply --undo > /dev/null; {MAKE}")), "b.o\n");

    ward.run(&["fork", "fork"]);
    let fork = ward.mount_at("fork", &["-w", "fork"]);
    assert_eq!(ward.sh_in(&fork, &format!("{MAKE}; echo fork > a.c")), "\n");
    assert_eq!(ward.sh(&format!("wardfs merge fork > /dev/null; {MAKE}")), "a.o\n");
}

#[test]
fn outputs_that_come_along_keep_their_order_and_hide_no_edit() {
    let ward = Sandbox::mounted(PROJECT);
    ward.user("make; sleep 0.02; echo later > b.c; wardfs sync");
    assert_eq!(ward.sh(MAKE), "b.o\n");

    let ward = Sandbox::mounted(PROJECT);
    ward.sh("echo agent > b.c");
    ward.user("make; wardfs sync");
    assert_eq!(ward.sh(MAKE), "b.o\n");
    ward.user("make");

    let ward = Sandbox::mounted(PROJECT);
    ward.user("echo user > a.c");
    ward.sh("make; wardfs apply --ignored");
    assert_eq!(ward.user(MAKE), "a.o\n");
}

#[test]
fn cargo_sees_an_undo_a_sync_and_an_apply() {
    let ward = Sandbox::mounted(
        r#"cargo init -q --name app --vcs git; echo 'fn main() { print!("1") }' > src/main.rs
        cargo generate-lockfile -q --offline"#,
    );
    let run =
        "cargo run --offline 2>&1 | awk '/Compiling/ { printf \"built \" } /^[0-9]/ { printf $0 }'";
    assert_eq!(ward.step(&format!("sed -i s/1/2/ src/main.rs; {run}")), "built 2");
    ward.user("echo > README; wardfs sync");
    assert_eq!(ward.sh(run), "2");
    assert_eq!(ward.user(&format!("{run}; wardfs apply > /dev/null; {run}")), "built 1built 2");
    assert_eq!(ward.sh(&format!("wardfs undo > /dev/null; {run}")), "built 1");
}
