use std::process::{Command, Stdio};

use super::*;
use crate::attribution::Processes;
use crate::workspace::fixtures::open_demo;

fn actor(agent: &str) -> Actor {
    Actor { agent: agent.into(), ..Actor::default() }
}

#[test]
fn the_next_request_is_in_the_step_of_its_run_or_else_of_its_agent() {
    let dir = tempfile::tempdir().unwrap();
    let (_workspaces, workspace) = open_demo(dir.path(), Default::default());
    let mut children = [(); 2].map(|()| Command::new("cat").stdin(Stdio::piped()).spawn().unwrap());
    let [in_run, outside] = children.each_ref().map(|child| child.id());
    let mut processes = Processes::new("a".into(), workspace.attribution());
    let mut step_of = |pid| {
        let origin = processes.identify(pid, 0);
        origin.task_id.clone().zip(origin.step)
    };
    assert_eq!(step_of(in_run), None);

    let run = workspace.start_task(Some("run"), Lane::Run(in_run), actor("a")).unwrap();
    assert_eq!([step_of(in_run), step_of(outside)], [Some(("run".into(), 1)), None]);
    workspace.start_task(Some("plain"), Lane::Agent("a".into()), actor("a")).unwrap();
    assert!(workspace.start_task(None, Lane::Agent("a".into()), actor("a")).is_err());

    let recorder = crate::workspace::Recorder { actor: actor("a"), confined_to: None };
    workspace.append(r#"{"type":"tool_call","task_id":"run"}"#, 1, &recorder).unwrap();
    assert_eq!(step_of(in_run), Some(("run".into(), 3)));
    assert_eq!(step_of(outside), Some(("plain".into(), 2)));
    workspace.append(r#"{"type":"tool_result"}"#, 1, &recorder).unwrap();
    assert_eq!(step_of(in_run), Some(("run".into(), 1)));

    workspace.end_task(run.began, &Ending::default(), &actor("a")).unwrap();
    assert_eq!(step_of(in_run), Some(("plain".into(), 2)));
    assert_eq!(workspace.snapshots().len(), 1, "nothing changed after the first");
    children.iter_mut().for_each(|child| assert!(child.wait().unwrap().success()));
}

#[test]
fn a_guess_stays_shared_when_a_call_ends_before_its_event() {
    let dir = tempfile::tempdir().unwrap();
    let (_workspaces, workspace) = open_demo(dir.path(), Default::default());
    let recorder = crate::workspace::Recorder { actor: actor("a"), confined_to: None };
    let record = |kind| workspace.append(&format!(r#"{{"type":"{kind}"}}"#), 1, &recorder).unwrap();
    let traced = || workspace.attribution().trace(actor("a"), 0);
    let is_shared = |origin: &Origin| {
        let payload = workspace.state.lock().steps.marked(kind::CREATE, Payload::default(), origin);
        payload.get("shared").is_some()
    };
    record("tool_call");
    record("tool_call");
    let guessed = traced();
    record("tool_result");
    assert_eq!((guessed.step, is_shared(&guessed)), (Some(2), true));
    assert_eq!((traced().step, is_shared(&traced())), (Some(1), false));
}

#[test]
fn a_task_whose_daemon_died_has_failed_and_numbers_go_on() {
    let dir = tempfile::tempdir().unwrap();
    let (workspaces, workspace) = open_demo(dir.path(), Default::default());
    let task = workspace.start_task(None, Lane::Agent("a".into()), actor("a")).unwrap();
    workspaces.store.stop();
    drop((workspaces, workspace));

    let (_workspaces, workspace) = open_demo(dir.path(), Default::default());
    let ended = workspace.state.lock().task(task.began).unwrap();
    assert!(ended.failed && ended.ended.is_some());
    workspace.start_task(None, Lane::Agent("a".into()), actor("a")).unwrap();
    assert_eq!(Vec::from_iter(workspace.open_steps().iter().map(|open| open.step.number)), [2]);
    assert_eq!(workspace.snapshots().len(), 1);
}
