# Runs a real harness against the scripted model: `real.bash HARNESS SCENARIO`.
# It needs a network namespace, a home and a store of its own, and $HARNESSES, where they are installed.
# shellcheck disable=SC2317 # Functions are called by names that the arguments give.
set -Eeuo pipefail
trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
harness=$1 here=$(dirname "$(realpath "$0")")
[[ $(ip -o link | wc -l) == 1 || -z $(ip -o link show up) ]]
ip link set lo up
[[ -x $HARNESSES/bin/$harness ]] || { echo "run scripts/install-harnesses $harness" >&2; exit 1; }
PATH=$HARNESSES/bin:$PATH
export DO_NOT_TRACK=1
readonly URL=http://127.0.0.1:8642 PROMPT='Tidy up'

# Each sets the command, the flags for hooks that are installed, and how the model calls its tools.
installed=()
setup_claude() {
    export ANTHROPIC_BASE_URL=$URL CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 DISABLE_TELEMETRY=1
    mkdir ~/.claude
    echo '{"claudeAiOauth": {"accessToken": "dummy", "expiresAt": 9999999999999,
        "scopes": ["user:inference"]}}' > ~/.claude/.credentials.json
    command=(claude -p "$PROMPT" --allowedTools 'Bash,Edit,Read,Agent') state=~/.claude/.claude.json
    shell() { echo '["Bash", {"command": "'"$1"'"}]'; }
    open() { echo '["Read", {"file_path": "'"$PWD/$1"'"}]'; }
    edit='["Edit", {"file_path": "'$PWD'/a", "old_string": "one", "new_string": "uno"}]'
}

setup_codex() {
    mkdir ~/.codex
    echo '{"OPENAI_API_KEY": "dummy"}' > ~/.codex/auth.json
    cat > ~/.codex/config.toml << END
model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
model_providers.scripted = {name = "scripted", base_url = "$URL/v1", requires_openai_auth = true}
END
    command=(codex exec --sandbox danger-full-access "$PROMPT") state=~/.codex/sessions
    installed=(--dangerously-bypass-hook-trust)
    shell() { echo '["exec_command", {"cmd": "'"$1"'"}]'; }
    open() { shell "cat $1"; }
    edit='["apply_patch", {"raw": "*** Begin Patch\n*** Update File: a\n@@\n-one\n+uno\n*** End Patch"}]'
}

setup_gemini() {
    export GOOGLE_GEMINI_BASE_URL=$URL
    mkdir ~/.gemini
    echo GEMINI_API_KEY=dummy > ~/.gemini/.env
    echo '{"security": {"auth": {"selectedType": "gemini-api-key"}}, "telemetry": {"enabled": false},
        "privacy": {"usageStatisticsEnabled": false}}' > ~/.gemini/settings.json
    command=(gemini --skip-trust --yolo -m gemini-2.5-flash -p "$PROMPT") state=~/.gemini/tmp
    shell() { echo '["run_shell_command", {"command": "'"$1"'"}]'; }
    open() { echo '["read_file", {"file_path": "'"$1"'"}]'; }
    edit='["replace", {"file_path": "a", "old_string": "one", "new_string": "uno", "instruction": "x"}]'
}

setup_opencode() {
    export OPENCODE_DISABLE_MODELS_FETCH=1 npm_config_offline=true
    mkdir -p ~/.config/opencode ~/.local/share/opencode
    echo '{"m": {"type": "api", "key": "dummy"}}' > ~/.local/share/opencode/auth.json
    echo '{"model": "m/scripted", "share": "disabled", "autoupdate": false, "permission": "allow",
        "provider": {"m": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "'$URL'/v1"},
        "models": {"scripted": {}}}}}' > ~/.config/opencode/opencode.json
    command=(opencode run "$PROMPT") state=~/.local/share/opencode
    shell() { echo '["bash", {"command": "'"$1"'", "description": "x"}]'; }
    open() { echo '["read", {"filePath": "'"$1"'"}]'; }
    edit='["edit", {"filePath": "a", "oldString": "one", "newString": "uno"}]'
}

setup_dsh() {
    export DSH_HOME=~/.dsh DEEPSEEK_BASE_URL=$URL DEEPSEEK_API_KEY=dummy DSH_TELEMETRY_DISABLED=1
    export DSH_PERMISSION_MODE=danger-full-access
    command=(dsh headless "$PROMPT") state=~/.dsh/sessions
    shell() { echo '["bash", {"command": "'"$1"'", "description": "x"}]'; }
    open() { echo '["read", {"file_path": "'"$1"'"}]'; }
    edit='["edit", {"file_path": "a", "old_string": "one", "new_string": "uno"}]'
}

# script CALL…: the model makes one call a turn.
script() {
    local turns
    turns=$(printf '[%s],' "$@")
    echo '{"'"$PROMPT"'": ['"${turns%,}"']}' > ~/script.json
}

served() { python3 "$here/model.py" ~/script.json ~/requests "$@" < /dev/null >&2; }
count() { wardfs log --json "$@" | wc -l; }
has() { grep -F -- "$1" > /dev/null; }

# Under `run`, with nothing installed.
confined() {
    script "$(open a)" "$edit" "$(shell 'rm b')" "$(open .env)" "$(shell 'cat .env')" \
        "$(shell 'echo x > locked')"
    served wardfs run -- "${command[@]}"
    wardfs log --fold >&2

    [[ $(< ~/requests) != *hunter2* && $(count --denied --path .env) -ge 2 ]]
    has 'wardfs refused these changes' < ~/requests
    [[ $(wardfs diff --name-status) == $'M\ta\nD\tb' ]]
    local deletion
    deletion=$(wardfs log --type unlink --path b | cut -d' ' -f1)
    wardfs trace "$deletion" | tee /dev/stderr | grep -A1 " prompt \"\?$PROMPT" | has 'rm b'
    wardfs log --json --type model_call | has '"tokens":{"cached":0,"input":100,"output":7}'
    [[ $(count --type prompt) == 1 && $(count --type turn_end) == 1 ]]

    wardfs undo
    [[ $(wardfs diff --name-status) == $'M\ta' && -z $(git status --porcelain a b) ]]
    [[ -n $(find "$state" -type f -newer ~/script.json -size +1) ]]
    wardfs doctor | has 'none are installed'
}

# Under a plain mount, with hooks that are installed and a contract that the model breaks.
mounted() {
    wardfs hooks install "$harness"
    wardfs create
    mkdir ~/mount
    wardfs mount ~/mount
    cd ~/mount
    script "$(shell 'touch before')" "$(shell 'rm needed')" "$(shell 'touch after')"
    served "${command[@]}" "${installed[@]}"
    wardfs log --fold >&2

    [[ -e before && ! -e after && $(count --type tool_result --denied) == 1 ]]
    has 'this call was blocked' < ~/requests
    [[ $(count --type task_start) == 1 && $(count --type session_end) == 1 ]]
}

# With the hooks both installed and added by `run`.
delegated() {
    wardfs hooks install claude
    local delegate='["Agent", {"description": "x", "prompt": "Make c", "subagent_type": "general-purpose"}]'
    echo '{"'"$PROMPT"'": [['"$delegate"']], "Make c": [['"$(shell 'touch c')"']]}' > ~/script.json
    served wardfs run -- "${command[@]}"
    wardfs log --json --type create --path c | has '"subagent":"general-purpose"'
    wardfs trace "$(wardfs log --type create --path c | cut -d' ' -f1)" | grep -A1 "prompt $PROMPT" | has 'tool_call Agent'
    [[ $(wardfs log --json --type model_call | grep -c '"subagent"') == 2 ]]
    [[ $(count --type tool_call) == 2 && $(count --type subagent_start) == 1 ]]
}

worktree() {
    wardfs hooks install claude --worktrees
    wardfs create
    script "$(shell 'rm b')"
    served "${command[@]}" --worktree attempt
    [[ $(wardfs -w attempt diff --name-status) == $'D\tb' && -z $(wardfs diff) && -e b ]]
    wardfs -w attempt log --type tool_call | has 'rm b'
}

mkdir ~/project
cd ~/project
git init -q
echo one > a
touch b locked needed
echo "workspace: {name: demo, view: {read_only: [locked]}, required-files: [needed],
    sandbox: {readable: ['$HARNESSES']}}" > wardfs.yaml
git add .
git commit -qm first
echo KEY=hunter2 > .env
"setup_$harness"
"$2"
