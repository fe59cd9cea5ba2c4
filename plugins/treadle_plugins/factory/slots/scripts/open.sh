#!/bin/sh -e
# Makes a clone for the agent, and `saved.git`, which the agent cannot write.
# The last argument is text for the clone's config. Stdin has commands for `git update-ref`.
# Lists in `entries` the index, and with a tag of their own the files that git takes for changed already, as
# when their line ends go against an attribute.
: "${here?}" "${work?}" # The scripts before this one set these.
git_dir=$1 start=$2 branch=$3 config=$4

format=sha1
[ ${#start} = 40 ] || format=sha256
GIT_DEFAULT_REF_FORMAT=files git init --quiet --template= --initial-branch=treadle --object-format=$format "$work"
cd "$work"
printf '%s\n' "$git_dir/objects" >.git/objects/info/alternates
mkdir .git/info "$here/saved.git"
for file in shallow info/attributes info/exclude; do
    if [ -f "$git_dir/$file" ]; then cat "$git_dir/$file" >".git/$file"; fi
done
echo >>.git/info/exclude

# One file holds any number of branches and tags at no cost for each. Symbolic refs cannot go there.
git --git-dir="$git_dir" --work-tree=. for-each-ref --format='%(objectname) %(refname) %(symref)' \
    refs/heads refs/remotes refs/tags >"$here/refs"
(cd "$here" && exec sed -n -e '/ $/!w symbolic' -e '\| refs/heads/treadle[ /]|d; s/ $//p' refs) >.git/packed-refs
while read -r _ name other; do git symbolic-ref "$name" "$other"; done <"$here/symbolic"

printf '%s' "$config" >>.git/config
if command -v git-lfs >/dev/null; then
    printf '[filter "lfs"]\n%s\n%s\n%s\n%s\n' 'clean = git-lfs clean -- %f' 'smudge = git-lfs smudge -- %f' \
        'process = git-lfs filter-process' 'required = true' >>.git/config
fi
git checkout --quiet --force --no-recurse-submodules -B treadle "$start" </dev/null

# LFS content is large, and git-lfs finds it through the alternates.
set --
for file in .git/*; do
    [ "$file" = .git/lfs ] || [ "$file" = .git/logs ] || set -- "$@" "$file"
done
cp -Rp "$@" "$here/saved.git/"
printf '%s\n' "$work/.git/objects" >>"$here/saved.git/objects/info/alternates"
echo "$start refs/treadle/start" >>"$here/saved.git/packed-refs"

case $branch in
treadle) ;;
'') git update-ref --no-deref HEAD "$start" && git update-ref -d refs/heads/treadle ;;
*) git branch -M "$branch" ;;
esac
git update-ref --stdin
git ls-files -z -t --stage --modified >"$here/entries"
