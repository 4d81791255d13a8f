import { spawnSync } from "node:child_process";

// The members that say who is at work, by the id of a session or of a subagent's session.
const speakers = new Map();

// Returns the hook's answer. It waits, so that events keep their order, and it never throws.
function tell(id, event, members = {}) {
  try {
    const input = JSON.stringify({ ...speakers.get(id), hook_event_name: event, ...members });
    const options = { input, encoding: "utf8", timeout: HOOK.timeout };
    const { stdout } = spawnSync(HOOK.program, ["hook", HOOK.harness], options);
    return JSON.parse(stdout).hookSpecificOutput;
  } catch {
    return {};
  }
}

function meet(id, { cwd, parent, name, source }) {
  if (speakers.has(id)) return;
  const above = speakers.get(parent);
  speakers.set(id, above ? { ...above, agent_id: id, agent_type: name } : { session_id: id, cwd });
  tell(id, above ? "SubagentStart" : "SessionStart", { source });
}

function part(id) {
  if (speakers.has(id) && !speakers.get(id).agent_id) tell(id, "SessionEnd");
  speakers.delete(id);
}

function partWithAll() {
  [...speakers.keys()].forEach(part);
}

function textOf(parts) {
  return parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
}

process.on("exit", partWithAll);
