"""What a harness waits for around each tool call."""

import json

from ..contenders import WARDFS
from ..process import expect, run
from ..trial import Case, Suite, Trial

CALLS = 200
FILES = 17_000
PHASES = ("before-call", "after-call")
TEXT = "fn main() {}\n" * 300


def measure(trial: Trial) -> None:
    fs, tree, calls = trial.wardfs, trial.tree(FILES), trial.scaled(CALLS)
    root, name = fs.scratch / "root", tree.sample(1)[0]
    run("cp", "-a", tree.repository(), root)
    fs.start(root)
    transcript, event = fs.scratch / "transcript.jsonl", fs.scratch / "event.json"
    common = {"session_id": "bench", "cwd": str(fs.dir), "transcript_path": str(transcript)}

    def hook(phase: str, **members: object) -> None:
        event.write_text(json.dumps(common | members))
        with event.open("rb") as stdin, trial.stopwatch(phase):
            run(fs.binary, "hook", "claude", cwd=fs.scratch, env=fs.env, stdin=stdin)

    trial.settle()
    for number in range(calls):
        usage = {"input_tokens": 900, "output_tokens": 90}
        message = {"id": f"msg_{number}", "model": "m", "usage": usage, "content": TEXT}
        with transcript.open("a") as lines:
            for line in ({"type": "user", "text": TEXT}, {"type": "assistant", "message": message}):
                print(json.dumps(line, separators=(",", ":")), file=lines)
        call = {"tool_name": "Write", "tool_use_id": f"call_{number}", "tool_input": TEXT}
        hook("before-call", hook_event_name="PreToolUse", **call)
        (fs.dir / name).write_text(f"{TEXT}// {number}\n")
        hook("after-call", hook_event_name="PostToolUse", tool_response=TEXT, **call)

    for kind in ("model_call", "tool_call", "tool_result"):
        expect(f"{kind} events", len(fs.command("log", "--type", kind).splitlines()), calls)
    before_last = fs.command("show", f"call=call_{calls - 1}:{name}")
    expect("the file before the last call", before_last, f"{TEXT}// {calls - 2}\n")


SUITE = Suite(
    "hooks",
    f"`wardfs hook claude` as a whole process, around {CALLS} writes of 4 KB. `before-call` also "
    "reads the transcript and records the model's call, and `after-call` takes a snapshot.",
    rounds=1,
    cases=(Case("claude", measure, PHASES, (WARDFS,)),),
)
