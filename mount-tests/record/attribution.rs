//! Each event names the agent, the process and its command.
//!
//! On a busy machine an event may have no command, but it never has a wrong one.

use std::{fs, process, thread};

use nix::unistd::geteuid;

use crate::harness::{Event, Sandbox, wait_until};

/// The `mkdir` events of a script, which is repeated until they all have commands.
fn mkdirs(ward: &Sandbox, script: &str) -> (String, Vec<Event>) {
    let (mut output, mut events) = <(String, Vec<Event>)>::default();
    wait_until("each event has a command", || {
        ward.sh("rm -rf ./*");
        events = ward.events_of(|| output = ward.sh(script));
        events.retain(|event| event.kind == "mkdir");
        events.iter().all(|event| event.actor.command.is_some())
    });
    (output, events)
}

fn commands(events: &[Event]) -> Vec<&str> {
    events.iter().filter_map(|event| event.actor.command.as_deref()).collect()
}

#[test]
fn an_event_names_the_process_and_its_command() {
    let ward = Sandbox::mounted("");
    let (said, events) = mkdirs(&ward, r#"echo $$ "$(realpath "$(type -p mkdir)")"; exec mkdir a"#);
    let actor = &events[0].actor;
    assert_eq!(said, format!("{} {}\n", actor.pid, actor.exe.as_ref().unwrap()));
    assert_eq!(actor.uid, geteuid().as_raw());
    assert_eq!(commands(&events), ["mkdir a"]);
}

#[test]
fn the_agent_comes_from_the_mount_or_else_the_configuration() {
    let ward = Sandbox::configured("agent: usual", "");
    ward.mount_at("other", &["--agent", "special"]);
    ward.sh("mkdir a ../other/b");
    let agents = ward.events(&["--type", "mkdir"]).into_iter().map(|event| event.actor.agent);
    assert_eq!(Vec::from_iter(agents), ["usual", "special"]);
}

#[test]
fn a_process_is_named_anew_after_exec() {
    let ward = Sandbox::mounted("");
    let (_, events) = mkdirs(&ward, r#"exec perl -e 'mkdir "a"; exec "mkdir", "b"'"#);
    assert_eq!(events[0].actor.pid, events[1].actor.pid);
    assert_eq!(commands(&events), [r#"perl -e mkdir "a"; exec "mkdir", "b""#, "mkdir b"]);
    assert_ne!(events[0].actor.exe, events[1].actor.exe);
}

#[test]
fn a_vfork_child_is_named_anew_after_exec() {
    let ward = Sandbox::mounted("");
    // The child opens its output while it still borrows its parent's memory.
    let spawn = r#"python3 -c 'import os
output = (os.POSIX_SPAWN_OPEN, 1, "output", os.O_WRONLY | os.O_CREAT, 0o644)
print(child := os.posix_spawnp("mkdir", ["mkdir", "a"], os.environ, file_actions=[output]))
os.waitpid(child, 0)
os.mkdir("b")'"#;
    let (child, events) = mkdirs(&ward, spawn);
    let created = ward.events(&["--type", "create"]).pop().unwrap();
    assert_eq!([created.actor.pid, events[0].actor.pid], [child.trim().parse::<u32>().unwrap(); 2]);
    assert_eq!(commands(&events)[0], "mkdir a");
    assert!(commands(&events)[1].contains("posix_spawnp"));
    assert_eq!(created.actor.exe, events[1].actor.exe);
}

#[test]
fn a_thread_is_named_by_its_process() {
    let ward = Sandbox::mounted("");
    thread::scope(|scope| {
        for path in ["a", "b", "c"].map(|name| ward.path(name)) {
            scope.spawn(|| fs::create_dir(path).unwrap());
        }
    });
    let pids = ward.events(&["--type", "mkdir"]).into_iter().map(|event| event.actor.pid);
    assert_eq!(Vec::from_iter(pids), [process::id(); 3]);
}

#[test]
fn a_write_names_the_process_that_wrote_not_the_one_that_opened() {
    let ward = Sandbox::mounted("");
    let writer = ward.sh("exec 3> a; seq 3 >&3 & wait $!; echo $!");
    assert_eq!(ward.events(&["--type", "write"])[0].actor.pid.to_string(), writer.trim());
}

#[test]
fn tokens_are_masked_before_they_are_stored() {
    let ward = Sandbox::mounted("");
    let token = format!("ghp_{}", "a1B2".repeat(9));
    let (_, events) = mkdirs(&ward, &format!("perl -e 'mkdir a' {token} --password=opensesame"));
    assert_eq!(commands(&events), ["perl -e mkdir a [masked] --password=[masked]"]);
    ward.sh(
        r#"grep -rq 'mkdir a' "$WARDFS_HOME"; fails grep -rE 'a1B2a1B2|opensesame' "$WARDFS_HOME""#,
    );
}

#[test]
fn a_long_command_is_cut() {
    let ward = Sandbox::mounted("");
    let (_, events) = mkdirs(&ward, "perl -e 'mkdir a' {1..2000}");
    let command = commands(&events)[0];
    assert!(command.starts_with("perl -e mkdir a 1 2 3") && command.len() == 1024, "{command}");
}
