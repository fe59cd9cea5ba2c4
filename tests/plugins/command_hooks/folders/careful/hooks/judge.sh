#!/bin/sh
input=$(cat)
field() { printf %s "$input" | jq -r "$1"; }

refuse() {
    # As in many public hooks, a log that cannot be written is passed over in silence.
    { mkdir -p "$HOME/.claude/logs" && echo "$1" >> "$HOME/.claude/logs/careful.log"; } 2> /dev/null
    printf '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "deny",
        "permissionDecisionReason": "%s"}}' "$1"
    exit 0
}

command=$(field .tool_input.command)
if printf %s "$command" | grep -qf "$CLAUDE_PLUGIN_ROOT/lib/dangerous.txt"; then
    refuse SAID-dangerous
fi
case $command in
    *release*)
        # Claude Code writes its transcript a moment late.
        until grep -qF "$(field .tool_use_id)" "$(field .transcript_path)"; do sleep 0.05; done
        jq -se -f "$CLAUDE_PLUGIN_ROOT/lib/passed.jq" "$(field .transcript_path)" > /dev/null ||
            refuse SAID-unchecked
        ;;
esac
