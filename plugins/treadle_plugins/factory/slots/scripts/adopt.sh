#!/bin/sh -e
# Gives `saved.git` to a submodule that was not filled when the slot was opened, and lets it read the
# submodule's objects, which git moves in some of its commands. Prints the submodule's HEAD, if it has one.
# The first argument is a commit that the parent has for it, and the rest are the identity.
: "${here?}" "${work?}" # The scripts before this one set these.
format=sha1
[ ${#1} = 40 ] || format=sha256
cd "$work"
head=$(theirs rev-parse --verify 'HEAD^{commit}') || head=
if [ ! -d "$here/saved.git" ]; then
    GIT_DEFAULT_REF_FORMAT=files git init --quiet --bare --template= --initial-branch=treadle \
        --object-format=$format "$here/saved.git"
    mkdir -p "$here/saved.git/info"
    cat "$(theirs rev-parse --git-path info/exclude)" >"$here/saved.git/info/exclude" 2>/dev/null || true
fi
if objects=$(theirs rev-parse --path-format=absolute --git-path objects); then
    alternates=$here/saved.git/objects/info/alternates
    grep -qsFx "$objects" "$alternates" || printf '%s\n' "$objects" >>"$alternates"
    cp "$objects/../shallow" "$here/saved.git/" 2>/dev/null || true
fi
if ! ours rev-parse --quiet --verify refs/treadle/start >/dev/null; then
    ours config user.name "$2"
    ours config user.email "$3"
    start=${head:-$(ours commit-tree "$(ours mktree </dev/null)" -m "An empty folder")}
    ours read-tree "$start"
    ours update-ref HEAD "$start"
    ours update-ref refs/treadle/start "$start"
fi
echo "$head"
