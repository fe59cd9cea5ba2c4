#!/bin/sh -e
# Lists in `made` what the checkout, `setup` or a gate has changed, in files that the saved work leaves alone.
: "${here?}" "${start?}" # The scripts before this one set these.
ours diff-tree -r "$start" HEAD >"$here/work"
ours diff-index --cached "$start" >"$here/changes"
(cd "$here" && awk -F '\t' 'FILENAME == ARGV[1] { work[$2]; next } !($2 in work)' work changes) >"$here/made.new"
mv "$here/made.new" "$here/made"

# New files are also kept from the agent's `git add -A`, one by one: their folders may hold its work.
# Where git has quoted a character of a name, the pattern has a wildcard.
if exclude=$(theirs rev-parse --git-path info/exclude); then
    {
        for name; do printf '%s\n' "$name"; done | patterns
        grep -a '^:000000' "$here/made" | cut -f 2 |
            sed 's/\\[0-7][0-7][0-7]/?/g; s/\\./?/g; s/^"\(.*\)"$/\1/; s/[][* ]/\\&/g; s|^|/|'
    } >>"$exclude" || true
fi
