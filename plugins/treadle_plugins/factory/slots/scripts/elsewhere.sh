#!/bin/sh -e
# Functions for save.sh, on the commits that the agent has beside its HEAD.
: "${here?}" # The scripts before this one set this, and save.sh sets $head and $tree.

# Prints what git holds on no branch: an automatic stash, another working tree's HEAD, and each commit that
# was made on a detached HEAD and then left.
unnamed_tips() {
    for file in .git/MERGE_AUTOSTASH .git/rebase-*/autostash .git/worktrees/*/HEAD; do
        if [ -f "$file" ] && read -r id _ <"$file"; then echo "$id"; fi
    done
    [ -f .git/logs/HEAD ] || return 0
    is_made=
    while read -r old _ entry; do
        case $is_made:$entry in
        yes:*"	checkout: moving from $old to "*) echo "$old" && is_made= ;;
        *"	checkout: "*) is_made= ;;
        *) is_made=yes ;;
        esac
    done <.git/logs/HEAD
}

# Whether no ref has the commit $1 that the clone came with, or has fetched.
is_the_agents() {
    unfetched=$(theirs rev-list -1 "$1" --not --remotes) || unfetched=$1
    ungiven=$(ours rev-list -1 "$1" --not --tags --exclude=treadle --branches 2>/dev/null) || ungiven=$1
    [ "$unfetched" ] && [ "$ungiven" ]
}

# Whether the saved files lack the change that the commit $1 would bring to the agent's HEAD.
# Before a gate, HEAD gets all such commits as ancestors. So the one that first lacked each is remembered.
is_lacking() {
    : >>"$here/lacked"
    parent=$(sed -n "s/^$1 //p" "$here/lacked")
    if [ ! "$parent" ]; then
        merging=
        [ ! -f .git/MERGE_HEAD ] || merging=$(theirs rev-parse --verify MERGE_HEAD) || merging=
        # shellcheck disable=SC2086 # $merging is a commit or nothing.
        [ "$(ours rev-list -1 "$1" --not "${head?}" $merging 2>/dev/null)" ] || return 1
        echo "$1 $head" >>"$here/lacked"
        parent=$head
    fi
    trial=$(ours commit-tree "${tree?}" -p "$parent" -m Trial)
    # A stash has its new files in a third parent.
    for part in "$1" $(ours rev-parse --quiet --verify "$1^3"); do
        merged=$(ours merge-tree --write-tree --allow-unrelated-histories "$trial" "$part") || true
        [ "$merged" = "$tree" ] || return 0
    done
    return 1
}
