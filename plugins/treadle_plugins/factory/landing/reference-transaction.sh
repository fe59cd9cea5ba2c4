#!/bin/sh
move=
while read -r old new ref; do
    [ "$ref" != "$TREADLE_BRANCH" ] || move="$old $new"
done
[ "$1" = prepared ] || exit 0
head=
[ ! -f .git/HEAD ] || read -r head <.git/HEAD # Git is asked only if that does not settle it.
[ "$head" = "ref: $TREADLE_BRANCH" ] || [ "$(git symbolic-ref --quiet HEAD)" = "$TREADLE_BRANCH" ] || exit 0
git read-tree -m -u "${move% *}" "${move#* }" && exit
# Git refuses, before it writes anything, if one of the files has so much as been touched.
git update-index -q --refresh
exec git read-tree -m -u "${move% *}" "${move#* }"
