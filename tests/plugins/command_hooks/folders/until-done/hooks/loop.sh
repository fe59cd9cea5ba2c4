#!/bin/sh
input=$(cat)
transcript=$(printf %s "$input" | jq -r .transcript_path)
rounds=$CLAUDE_PLUGIN_DATA/rounds

# Claude Code writes its transcript a moment late.
last=$(printf %s "$input" | jq .last_assistant_message)
until grep -qF "\"text\":$last" "$transcript"; do sleep 0.05; done

if grep '"role":"assistant"' "$transcript" | tail -n 1 | jq -e '.message.content[0].text | contains("ALL WOVEN")' > /dev/null; then
    exit 0
fi
echo >> "$rounds"
printf '{"decision": "block", "reason": "SAID-round-%d. When it is true, say ALL WOVEN."}' "$(wc -l < "$rounds")"
