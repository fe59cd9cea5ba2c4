# Makes a clone for the agent, and `saved.git`, which the agent cannot write.
# The last arguments are pairs of a setting and its value. Stdin has commands for `git update-ref`.
# Prints the files that git takes for changed already, as when their line ends go against an attribute.
git_dir=$1 start=$2 branch=$3
shift 3

format=sha1
[ ${#start} = 40 ] || format=sha256
mkdir -p "$work"
cd "$work"
GIT_DEFAULT_REF_FORMAT=files git init --quiet --template= --initial-branch=treadle --object-format=$format
printf '%s\n' "$git_dir/objects" >.git/objects/info/alternates
mkdir -p .git/info
for file in shallow info/attributes; do
    if [ -f "$git_dir/$file" ]; then cp "$git_dir/$file" ".git/$file"; fi
done
{ cat "$git_dir/info/exclude" 2>/dev/null || true; echo; } >.git/info/exclude

# One file holds any number of branches and tags at no cost for each.
git --git-dir="$git_dir" --work-tree=. for-each-ref --format='%(objectname) %(refname) %(symref)' \
    refs/heads refs/remotes refs/tags >"$here/refs"
sed -n '\| refs/heads/treadle[ /]|d; s/ $//p' "$here/refs" >.git/packed-refs
grep -av ' $' "$here/refs" | while read -r _ name other; do git symbolic-ref "$name" "$other"; done

while [ $# != 0 ]; do
    git config --add "$1" "$2"
    shift 2
done
if command -v git-lfs >/dev/null; then
    printf '[filter "lfs"]\n%s\n%s\n%s\n%s\n' 'clean = git-lfs clean -- %f' 'smudge = git-lfs smudge -- %f' \
        'process = git-lfs filter-process' 'required = true' >>.git/config
fi
git checkout --quiet --force --no-recurse-submodules -B treadle "$start" </dev/null
git update-ref refs/treadle/start "$start"

# LFS content is large, and git-lfs finds it through the alternates.
mkdir "$here/saved.git"
for file in .git/*; do
    [ "$file" = .git/lfs ] || cp -Rp "$file" "$here/saved.git/"
done
printf '%s\n' "$work/.git/objects" >>"$here/saved.git/objects/info/alternates"
rm -r .git/refs/treadle

case $branch in
treadle) ;;
'') git update-ref --no-deref HEAD "$start" && git update-ref -d refs/heads/treadle ;;
*) git branch -M "$branch" ;;
esac
git update-ref --stdin
git ls-files -z --stage | matching ^160000 >"$here/links.start"
git ls-files --modified
