#!/bin/sh -e
# Sets a slot's HEAD, its index and the target's branches as a fresh slot has them. It obeys the agent's own
# .git, so it runs by itself in the agent's sandbox.
commit=$1 branch=$2 base=$3
shift 3 # The rest are the target's branches.
export GIT_DIR=.git GIT_OPTIONAL_LOCKS=0 GIT_TERMINAL_PROMPT=0
theirs() { git -c core.hooksPath=/dev/null -c core.fsmonitor=false "$@"; }

# Work that was done on `main` moves to the slot's own branch, so that `main...HEAD` shows it.
head=$(theirs symbolic-ref --quiet HEAD) || head=
updates=
for ref; do
    [ "$ref" != "$head" ] || theirs symbolic-ref HEAD "refs/heads/$branch"
    updates="${updates}update $ref $base
"
done
printf '%s' "$updates" | theirs update-ref --no-deref --stdin
theirs reset --quiet "$commit" --
