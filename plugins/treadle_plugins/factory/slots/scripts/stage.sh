# Puts the slot's files in a scratch index, for the script that follows this one.
#
# The agent's own .git may be locked, in mid-merge, gone or booby-trapped. It is only read, and may fail.
start=$1 message=$2
shift 2 # the rest are the copied files, which must reach no commit

ours() { git --git-dir="$here/saved.git" --work-tree=. --literal-pathspecs -c core.quotePath=false "$@"; }
on_their_index() { (GIT_INDEX_FILE=.git/index && [ -f .git/index ] && ours "$@") 2>/dev/null; }
uncopy() { [ $# = 0 ] || ours rm -r --quiet --cached --force --ignore-unmatch -- "$@"; }
patterns() { sed 's/[][*?\\ ]/\\&/g; s|^|/|'; }

here=$PWD
rm -f ./*.lock saved.git/HEAD.lock saved.git/refs/heads/treadle.lock
cp -p saved.git/index index
: >lacking
: >>made
[ $# = 0 ] || printf '%s\n' "$@" | patterns >>saved.git/info/exclude # so that they are not even read
cd repo
export GIT_INDEX_FILE="$here/index"

# Which ignored files are tracked all the same is the agent's choice.
if on_their_index ls-files -z --cached --ignored --exclude-standard >../forced; then
    ours ls-files -z --cached --ignored --exclude-standard | ours update-index -z --force-remove --stdin
    ours update-index -z --add --remove --replace --stdin <../forced || true
fi

# So is which nested repositories are submodules.
if [ -f .gitmodules ]; then
    on_their_index ls-files --stage | grep ^160000 | while read -r mode id _ path; do
        if ours config --file .gitmodules --fixed-value --get-regexp '\.path$' "$path" >/dev/null; then
            printf '%s %s\t%s\n' "$mode" "$id" "$path"
            ls -A -- "$path" >>../lacking || true
        fi
    done | ours update-index --index-info
fi

# Git takes no file from any other nested repository, unless it already tracks something there.
empty=$(ours hash-object -w --stdin </dev/null)
for _ in 1 2 3 4 5; do
    ours ls-files --others --exclude-standard | grep '/$' >../nested || break
    cat ../nested >>../lacking
    sed "s|.*|100644 $empty 0	&.treadle-placeholder|" ../nested | ours update-index --index-info
done

# Git warns of a file that a fresh slot would have with other line ends.
ours -c core.safecrlf=warn add --all 2>>../lacking || { tail -n 20 ../lacking >&2 && false; }
uncopy "$@"
