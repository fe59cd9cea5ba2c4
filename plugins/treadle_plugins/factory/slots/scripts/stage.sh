#!/bin/sh -e
# Puts a clone's files in a scratch index, for the script that follows this one.
# Lists in `unsaved` what git would not take, in `ignored` what it ignores, and in `conflicted` each file in
# which the agent has had a conflict.
# Starting programs is most of a save's cost, so none is started on an empty list.
: "${here?}" "${work?}" # The scripts before this one set these.
start=$1
# shellcheck disable=SC2034 # save.sh reads them.
base=$2 message=$3 sole_tip=$4 start_tree=$5
has_index=$6 is_flat=$7 # Each is empty unless it is known. A flat clone has no other repository in it.
case $start in refs/*) start=$(ours rev-parse --verify "$start") ;; esac
shift 7 # The rest are the copied files, which must reach no commit.

uncopy() { [ $# = 0 ] || ours rm -r --quiet --cached --force --ignore-unmatch -- "$@"; }
patterns() { sed 's/[][*?\\ ]/\\&/g; s|^|/|'; }
# Each submodule is saved by itself. Git must not look into one here, where it would obey the agent's config.
link() {
    [ -s "$here/links" ] || return 0
    ours update-index -z --index-info <"$here/links"
    ours update-index -z --assume-unchanged --stdin <"$here/linked"
}
drop() { [ ! -s "$1" ] || ours update-index -z --force-remove --stdin <"$1"; }
unstaged() { ours ls-files -z --others --modified --exclude-standard; }
# shellcheck disable=SC2154 # head.sh finds their index.
is_rewritten() { [ -f "$their_index" ] && ! cmp -s "$their_index" "$here/index"; }
with_tag() { tr '\0\n' '\n\0' <"$here/unusual" | sed -n "s/^$1 //p" | tr '\0\n' '\n\0'; }
find_nested() { ours ls-files --others --exclude-standard 2>/dev/null | grep -a '/"\{0,1\}$' >"$here/nested"; }
add_all() {
    code=0
    # Git also warns of a file that a fresh slot would have with other line ends.
    ours -c core.safecrlf=warn add --all --verbose --ignore-errors >"$here/added" 2>"$here/warnings" || code=$?
}
has_new_attributes() {
    for _ in 1 2 3 4 5; do # The shell reads a short list faster than grep starts.
        read -r line || return 1
        case $line in *.gitattributes*) return 0 ;; esac
    done
    grep -qaF .gitattributes
} <"$here/added"

for lock in ./*.lock saved.git/*.lock; do
    [ ! -e "$lock" ] || rm "$lock"
done
if [ ! "$has_index" ]; then
    # Git reads each file again that is as young as the index. After this it does so only once.
    (cd "$work" && ours update-index -q --ignore-submodules --refresh) >/dev/null 2>&1 || true
    cp -p saved.git/index index
fi
empty lacking unsaved unusual sparse
[ $# = 0 ] || printf '%s\n' "$@" | patterns >>saved.git/info/exclude # So they are not even read.
cd "$work"
find_their_index
export GIT_INDEX_FILE="$here/index"

# Where a nested repository has taken a file's place, git would make a submodule of it.
link
if [ ! "$is_flat" ]; then
    ours diff-files -z --name-only --diff-filter=T >"$here/retyped" 2>/dev/null || true
    drop "$here/retyped"
fi

# Which ignored files are tracked all the same is the agent's choice.
if is_rewritten && on_their_index ls-files -z --stage --ignored --cached --exclude-standard >"$here/forced"; then
    ours ls-files -z --cached --ignored --exclude-standard >"$here/unforced" || true
    drop "$here/unforced"
    [ ! -s "$here/forced" ] || matching -v ^160000 <"$here/forced" | ours update-index -z --index-info
    link
    on_their_index ls-files -z -t --stage --resolve-undo | matching '^[MUS] ' >"$here/unusual"
fi

# Git takes no file from a nested repository that is no submodule, unless it already tracks something there.
nested=
while [ ! "$is_flat" ] && find_nested && [ "$(cat "$here/nested")" != "$nested" ]; do
    blank=$(ours hash-object -w --stdin </dev/null)
    nested=$(tee -a "$here/lacking" <"$here/nested")
    sed "s|/\(\"\{0,1\}\)\$|/.treadle-placeholder\1|; s|^|100644 $blank 0	|" "$here/nested" |
        ours update-index --index-info 2>/dev/null
done

add_all
if has_new_attributes; then
    # They may convert files that nobody has touched. Git reads those again only if its index seems older.
    touch -t 198001010000 "$here/index"
    ours update-index -q --ignore-submodules --refresh >/dev/null 2>&1 || true
    add_all
    echo attributes >>"$here/lacking"
fi
if [ $code -gt 1 ]; then
    # Some errors, such as a filter's, end the whole command. One file must cost no other.
    unstaged >"$here/unsaved"
    # shellcheck disable=SC2016 # The inner shell expands $1.
    GIT_DIR=$here/saved.git GIT_WORK_TREE=. xargs -0 -n 1 sh -c \
        'git -c core.safecrlf=warn update-index --add --remove --replace -- "$1" || true' add \
        <"$here/unsaved" 2>/dev/null
fi
uncopy "$@"
if [ $code != 0 ]; then unstaged >"$here/unsaved" 2>/dev/null; fi
if [ -s "$here/unusual" ]; then
    with_tag '[MU]' >>"$here/conflicted" # The list only grows, because a gate finds the agent's index reset.
    with_tag S | matching -v ^160000 >"$here/sparse"
fi
if [ -s "$here/sparse" ]; then
    # A file that a sparse checkout has taken away is not deleted. Those that are there come last, and win.
    ours ls-files -z --stage >>"$here/sparse"
    ours update-index -z --index-info <"$here/sparse"
    uncopy "$@"
    ours update-index -q --ignore-submodules --ignore-missing --refresh >/dev/null 2>&1 || true
    echo sparse >>"$here/lacking"
fi
[ ! -s "$here/warnings" ] || cat "$here/warnings" >>"$here/lacking"
ours ls-files -z --others --directory >"$here/ignored" 2>/dev/null # So far with the empty folders.
if [ -s "$here/ignored" ]; then
    echo untracked >>"$here/lacking"
    ours ls-files -z --others --ignored --exclude-standard --directory >"$here/ignored" 2>/dev/null
fi

