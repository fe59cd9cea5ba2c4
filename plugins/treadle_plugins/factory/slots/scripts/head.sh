#!/bin/sh -e
# Comes before each script. They start in a clone's own folder, and its files are in $work.
here=$PWD
# shellcheck disable=SC2034 # The scripts that follow read it.
work=$1
shift
export LC_ALL=C # A name is bytes.

ours() { git --git-dir="$here/saved.git" --work-tree=. --literal-pathspecs -c core.quotePath=false "$@"; }
# The agent's own .git may be locked, in mid-merge, gone or booby-trapped. It is only read, and may fail.
theirs() { (unset GIT_INDEX_FILE && GIT_ALLOW_PROTOCOL=none git --git-dir=.git "$@") 2>/dev/null; }
on_their_index() {
    (GIT_INDEX_FILE=$their_index && export GIT_INDEX_FILE && [ -f "$their_index" ] && ours "$@") 2>/dev/null
}
find_their_index() {
    their_index=.git/index
    [ -d .git ] || their_index=$(theirs rev-parse --git-path index) || their_index=.git/index
}
# A list that is not there counts as empty, and to make a file costs more than to look for it.
empty() { for list; do [ ! -s "$here/$list" ] || : >"$here/$list"; done; }
# This is grep for lists that `-z` has separated.
matching() { tr '\0\n' '\n\0' | { grep -a "$@" || true; } | tr '\0\n' '\n\0'; }

