touch b
stand_in claude <<'END'
hook() { echo "{\"session_id\":\"s\",\"cwd\":\"$PWD\",\"hook_event_name\":$1}" | wardfs hook claude; }
call='"tool_name":"Bash","tool_use_id":"toolu_01A","tool_input":{"command":"rm b"}'
hook '"UserPromptSubmit","prompt":"Tidy up"'
hook "\"PreToolUse\",$call"
rm b
hook "\"PostToolUse\",$call"
END

before() {
    [[ $1 != 'wardfs trace'* ]] || instead_of 131 "$(last --type unlink)"
}
