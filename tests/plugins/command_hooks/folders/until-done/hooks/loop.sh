#!/bin/sh
transcript=$(jq -r .transcript_path)
rounds=$CLAUDE_PLUGIN_DATA/rounds

if grep '"role":"assistant"' "$transcript" | tail -n 1 | jq -e '.message.content[0].text | contains("ALL WOVEN")' > /dev/null; then
    exit 0
fi
echo >> "$rounds"
printf '{"decision": "block", "reason": "SAID-round-%d. When it is true, say ALL WOVEN."}' "$(wc -l < "$rounds")"
