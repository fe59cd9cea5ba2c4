# Commits the slot's files on the branch of `saved.git`, with all of the agent's commits as ancestors.
# Prints the commit, and then the first thing in the slot that the commit lacks, if there is one.
#
# The agent's own .git may be locked, in mid-merge, gone or booby-trapped. It is only read, and may fail.
start=$1 message=$2
shift 2 # the rest are the copied files, which must reach no commit

theirs() { GIT_ALLOW_PROTOCOL=none git --git-dir=.git "$@" 2>/dev/null; }
ours() { git --git-dir="$here/saved.git" --work-tree=. --literal-pathspecs -c core.quotePath=false "$@"; }
ignored() { ours ls-files -z --cached --ignored --exclude-standard; }

here=$PWD
rm -f index.lock saved.git/HEAD.lock saved.git/refs/heads/treadle.lock
cp -p saved.git/index index
: >lacking
cd repo
export GIT_INDEX_FILE="$here/index"

# Which ignored files are tracked all the same is the agent's choice.
if [ -f .git/index ] && (GIT_INDEX_FILE=.git/index && ignored >../forced) 2>/dev/null; then
    ignored | ours update-index -z --force-remove --stdin
    ours update-index -z --add --remove --replace --stdin <../forced || true
fi

# Git takes no file from a repository nested in the slot, unless it already tracks something there.
empty=$(ours hash-object -w --stdin </dev/null)
for _ in 1 2 3 4 5; do
    ours ls-files --others --exclude-standard | grep '/$' >../nested || break
    cat ../nested >>../lacking
    sed "s|.*|100644 $empty 0	&.treadle-placeholder|" ../nested | ours update-index --index-info
done

ours add --all
[ $# = 0 ] || ours rm -r --quiet --cached --force --ignore-unmatch -- "$@"
tree=$(ours write-tree)

last=$(ours rev-parse HEAD)
head=$(theirs rev-parse --verify HEAD) || head=$start
others=$(theirs for-each-ref --format='%(objectname)' refs/heads; theirs rev-list --walk-reflogs refs/stash) || true
if ! ours rev-list --quiet --objects "$head" $others --not "$start" 2>/dev/null ||
    { [ $# != 0 ] && [ -n "$(ours rev-list --full-history -1 "$head" $others --not "$start" -- "$@")" ]; }; then
    head=$start others=
fi

commit=$last
if [ "$tree" != "$(ours rev-parse "$last^{tree}")" ] || [ -n "$(ours rev-list -1 "$head" $others --not "$last")" ]; then
    parents=
    for other in $others $last; do
        ours merge-base --is-ancestor "$other" "$head" || parents="$parents -p $other"
    done
    commit=$head
    if [ -n "$parents" ] || [ "$tree" != "$(ours rev-parse "$head^{tree}")" ]; then
        commit=$(ours commit-tree "$tree" -p "$head" $parents -m "$message")
    fi
    ours update-ref HEAD "$commit"
fi
echo "$commit"
{ cat ../lacking; ours ls-files --others --directory; } | head -n 1
