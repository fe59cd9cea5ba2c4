#!/bin/sh -e
# Commits a clone's files on top of the branch of `saved.git`, with all of the agent's commits as ancestors.
# Prints three lines: the commit; a word if the clone holds more than its own HEAD; and a word if the clone
# holds something that the commit lacks. Lists in `apart` the agent's commits whose changes it lacks, and in
# `behind` the commit $base, if it lacks that one's.
# The scripts before this one set these.
: "${here?}" "${start?}" "${base?}" "${message?}" "${sole_tip?}" "${start_tree?}"

# Prints the commit $1 if it is whole. If its history holds a copied file, a commit of its other files stands in.
fit() (
    tip=$1
    shift
    ours rev-list --quiet --objects "$tip" --not "$start" 2>/dev/null || return 0
    if [ $# != 0 ] && [ -n "$(ours rev-list --full-history -1 "$tip" --not "$start" -- "$@")" ]; then
        date=$(ours log -1 --no-show-signature --format=%cI "$tip") # Each save then makes the same commit.
        export GIT_INDEX_FILE="$here/aside" GIT_AUTHOR_DATE="$date" GIT_COMMITTER_DATE="$date"
        ours read-tree "$tip"
        uncopy "$@"
        tip=$(ours commit-tree "$(ours write-tree)" -p "$start" -m "$message")
    fi
    echo "$tip"
)

# What is disowned stays out, unless the agent has since changed or staged it.
if [ -s "$here/made" ]; then
    on_their_index diff-index --cached "$start" >"$here/staged" || true
    ours diff-index --cached "$start" | grep -aFxf "$here/made" | grep -avFxf "$here/staged" |
        tee -a "$here/lacking" | sed 's/^:\([0-7]*\) [0-7]* \([0-9a-f]*\) [0-9a-f]* ./\1 \2/' |
        ours update-index --index-info
fi
tree=$(ours write-tree)

last=$start last_tree=$start_tree
if [ ! "$start_tree" ] || [ -e "$here/saved.git/refs/heads/treadle" ]; then # It is packed until it moves.
    last=$(ours rev-parse HEAD 'HEAD^{tree}')
    last_tree=${last#*[!0-9a-f]} last=${last%%[!0-9a-f]*}
fi
head=$sole_tip others='' tips=''
if [ "$head" ]; then
    empty tips
else
    head=$(theirs rev-parse --verify HEAD) || head=$start
    theirs for-each-ref --format='%(objectname)' refs/heads refs/tags >"$here/tips" || true
fi
unnamed_tips >>"$here/tips" || true
# shellcheck disable=SC2094 # The list of tips is only read, by the loop and by grep.
while read -r tip; do
    if [ "$tip" = "$head" ] || [ "$tip" = "$start" ]; then continue; fi
    # The branches and tags that the clone came with, or has fetched, are not the agent's.
    ours for-each-ref --format='%(objectname) %(refname)' refs/heads refs/tags |
        sed '\| refs/heads/treadle$|d; s/ .*//' >"$here/given"
    printf '%s\n' "$head" "$start" >>"$here/given"
    tips=$(grep -vFxf "$here/given" "$here/tips" | sort -u)
    break
done <"$here/tips"
if [ -e .git/logs/refs/stash ] || [ ! -d .git/refs/heads ]; then # Other kinds of .git keep it elsewhere.
    tips="$tips $(theirs rev-list --walk-reflogs refs/stash || true)"
fi
empty apart behind
for other in $tips; do
    other=$(theirs rev-parse --verify "$other^{commit}") || continue
    is_the_agents "$other" || continue
    others="$others $(fit "$other" "$@")"
    if [ "$base" ] && is_lacking "$other"; then # A submodule has no base, and is named as a whole.
        ours log -z -1 --no-show-signature --format='%h (%s)' "$other" >>"$here/apart" || true
    fi
done
if [ "$base" ] && [ "$head" != "$start" ] && is_lacking "$base"; then
    # A history that begins afresh is built on nothing older.
    ! ours merge-base "$base" "${parent?}" >/dev/null || printf '%s\0' "$base" >"$here/behind"
fi
[ "$head" = "$start" ] || head=$(fit "$head" "$@")
head=${head:-$start}
head_tree=$last_tree
[ "$head" = "$last" ] || head_tree=$(ours rev-parse "$head^{tree}")

commit=$last
# shellcheck disable=SC2086 # $others and $parents are lists, with no space or wildcard in an item.
if [ "$tree" != "$last_tree" ] || [ -n "$(ours rev-list -1 "$head" $others --not "$last")" ]; then
    parents=
    for other in $others $last; do
        [ "$other" = "$head" ] || ours merge-base --is-ancestor "$other" "$head" || parents="$parents -p $other"
    done
    commit=$head
    if [ -n "$parents" ] || [ "$tree" != "$head_tree" ]; then
        commit=$(ours commit-tree "$tree" -p "$head" $parents -m "$message")
    fi
fi
echo "$commit"
# shellcheck disable=SC2086 # $others is a list of commits.
if [ "$tree" != "$head_tree" ] || [ -n "$(ours rev-list -1 $others --not "$head" "$start")" ]; then
    printf more
fi
echo
[ ! -s "$here/lacking" ] || echo lacking
