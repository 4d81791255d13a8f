//! The six harnesses.

use super::Kind::*;
use super::transcript::Transcript;
use super::{Event, Format, Harness};

pub const ALL: [&Harness; 6] = [&CLAUDE, &CODEX, &GEMINI, &CURSOR, &OPENCODE, &DSH];

const HEARD: bool = true;
const UNHEARD: bool = false;

const CLAUDE: Harness = Harness {
    name: "claude",
    title: "Claude Code",
    programs: &["claude"],
    user_file: ("CLAUDE_CONFIG_DIR", ".claude", "settings.json"),
    project_files: &[".claude/settings.json", ".claude/settings.local.json"],
    format: Format::Claude,
    events: &[
        ("SessionStart", SessionStart, HEARD),
        ("UserPromptSubmit", Prompt, HEARD),
        ("PreToolUse", ToolCall, HEARD),
        ("PostToolUse", ToolResult, HEARD),
        ("PostToolUseFailure", ToolResult, HEARD),
        ("PostToolBatch", CallsOver, UNHEARD),
        ("SubagentStart", SubagentStart, HEARD),
        ("SubagentStop", TurnEnd, UNHEARD),
        ("Stop", TurnEnd, UNHEARD),
        ("StopFailure", TurnEnd, UNHEARD),
        ("SessionEnd", SessionEnd, UNHEARD),
    ],
    transcript: Some(Transcript {
        mark: r#""type":"assistant""#,
        id: "/message/id",
        model: "/message/model",
        usage: "/message/usage",
        input: &["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"],
        output: &["output_tokens"],
        cached: "cache_read_input_tokens",
    }),
    afterword: None,
};

const CODEX: Harness = Harness {
    name: "codex",
    title: "Codex",
    programs: &["codex"],
    user_file: ("CODEX_HOME", ".codex", "hooks.json"),
    project_files: &[".codex/hooks.json"],
    format: Format::Codex,
    events: &[
        ("SessionStart", SessionStart, HEARD),
        ("UserPromptSubmit", Prompt, HEARD),
        ("PreToolUse", ToolCall, HEARD),
        ("PostToolUse", ToolResult, HEARD),
        ("SubagentStart", SubagentStart, HEARD),
        ("SubagentStop", TurnEnd, UNHEARD),
        ("Stop", TurnEnd, UNHEARD),
        ("SessionEnd", SessionEnd, UNHEARD),
    ],
    transcript: Some(Transcript {
        mark: r#""type":"token_usage_record""#,
        id: "/payload/response_id",
        model: "/payload/model",
        usage: "/payload/usage",
        input: &["input_tokens"],
        output: &["output_tokens"],
        cached: "cached_input_tokens",
    }),
    afterword: Some("Codex skips new hooks until you trust them with its /hooks command."),
};

const GEMINI: Harness = Harness {
    name: "gemini",
    title: "Gemini CLI",
    programs: &["gemini"],
    user_file: ("GEMINI_CLI_HOME", "", ".gemini/settings.json"),
    project_files: &[".gemini/settings.json"],
    format: Format::Gemini,
    events: &[
        ("SessionStart", SessionStart, HEARD),
        ("BeforeAgent", Prompt, HEARD),
        ("BeforeTool", ToolCall, UNHEARD),
        ("AfterTool", ToolResult, HEARD),
        ("AfterAgent", TurnEnd, UNHEARD),
        ("SessionEnd", SessionEnd, UNHEARD),
    ],
    transcript: Some(Transcript {
        mark: r#""type":"gemini""#,
        id: "/id",
        model: "/model",
        usage: "/tokens",
        input: &["input"],
        output: &["output", "thoughts"],
        cached: "cached",
    }),
    afterword: None,
};

pub(super) const CURSOR: Harness = Harness {
    name: "cursor",
    title: "Cursor",
    programs: &["cursor-agent"],
    user_file: ("", ".cursor", "hooks.json"),
    project_files: &[".cursor/hooks.json"],
    format: Format::Cursor,
    events: &[
        ("sessionStart", SessionStart, HEARD),
        ("beforeSubmitPrompt", Prompt, UNHEARD),
        ("preToolUse", ToolCall, UNHEARD),
        ("postToolUse", ToolResult, HEARD),
        ("postToolUseFailure", ToolResult, HEARD),
        ("subagentStart", SubagentStart, UNHEARD),
        ("stop", TurnEnd, UNHEARD),
        ("sessionEnd", SessionEnd, UNHEARD),
    ],
    transcript: None,
    afterword: None,
};

/// What wardfs's own plugins send.
const PLUGIN_EVENTS: &[Event] = &[
    ("SessionStart", SessionStart, UNHEARD),
    ("UserPromptSubmit", Prompt, HEARD),
    ("PreToolUse", ToolCall, UNHEARD),
    ("PostToolUse", ToolResult, HEARD),
    ("ModelCall", ModelCall, UNHEARD),
    ("SubagentStart", SubagentStart, UNHEARD),
    ("Stop", TurnEnd, UNHEARD),
    ("SessionEnd", SessionEnd, UNHEARD),
];

const OPENCODE: Harness = Harness {
    name: "opencode",
    title: "opencode",
    programs: &["opencode"],
    user_file: ("XDG_CONFIG_HOME", ".config", "opencode/plugins/wardfs.js"),
    project_files: &[".opencode/plugins/wardfs.js"],
    format: Format::Opencode,
    events: PLUGIN_EVENTS,
    transcript: None,
    afterword: None,
};

const DSH: Harness = Harness {
    name: "dsh",
    title: "DeepSeek Harness",
    programs: &["dsh"],
    user_file: ("DSH_HOME", ".dsh", "plugins/wardfs.mjs"),
    project_files: &[],
    format: Format::Dsh,
    events: PLUGIN_EVENTS,
    transcript: None,
    afterword: None,
};
