//! What `run` says before the command starts.

use crate::api::RunStarted;
use crate::cli::Context;
use crate::config::SandboxMode;
use crate::error::Result;

const MOST_NAMED: usize = 5;

pub fn print(started: &RunStarted, context: &mut Context) -> Result<()> {
    let RunStarted { task, sandbox, hidden, writable, .. } = started;
    if context.json {
        crate::cli::output::stderr_json(task);
        return Ok(());
    }
    let out = &mut context.out;
    task.warnings.iter().try_for_each(|warning| out.warn(warning))?;
    let asked = sandbox.writable.iter().chain(&sandbox.readable);
    for missing in asked.filter(|path| !path.as_path().exists()) {
        out.warn(format_args!("{missing} does not exist, so the sandbox leaves it out"))?;
    }

    let mut places = match writable {
        None => vec!["the workspace".to_owned()],
        Some(patterns) => patterns.clone(),
    };
    if sandbox.mode() == SandboxMode::Workspace {
        places.push("tools' caches and state".to_owned());
    }
    places.extend(sandbox.writable.iter().map(ToString::to_string));
    let network = if sandbox.has_network() { "" } else { " No network." };
    let (workspace, id) = (&task.workspace, &task.task_id);
    // A secret file may have a rule of its own too, as `init` writes it.
    let has_no_twin = |name: &&String| !hidden.contains(&format!("./{name}"));
    let hidden = Vec::from_iter(hidden.iter().filter(has_no_twin).cloned());
    let (hidden, places) = (brief(&hidden), brief(&places));
    out.note(format_args!(
        "wardfs: Task {id} starts in {workspace}. Hidden: {hidden}. Writable: {places}.{network}"
    ))?;
    if sandbox.mode() == SandboxMode::Trusted {
        out.warn("`trusted` is no sandbox: the host, the store and its keys are all in reach")?;
    }
    Ok(())
}

fn brief(names: &[String]) -> String {
    match names.split_at_checked(MOST_NAMED) {
        _ if names.is_empty() => "nothing".to_owned(),
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
