#!/bin/sh -e
# Fills a clone whose git folders are laid out. The arguments are for `git checkout`.
# Lists in `entries` the index, and with a tag of their own the files that git takes for changed already, as
# when their line ends go against an attribute.
: "${here?}" "${work?}" # The scripts before this one set these.
cd "$work"
if command -v git-lfs >/dev/null; then
    for config in .git/config "$here/saved.git/config"; do
        printf '[filter "lfs"]\n%s\n%s\n%s\n%s\n' 'clean = git-lfs clean -- %f' 'smudge = git-lfs smudge -- %f' \
            'process = git-lfs filter-process' 'required = true' >>"$config"
    done
fi
git checkout --quiet --force --no-recurse-submodules "$@"
exec git ls-files -z -t --stage --modified >"$here/entries"
