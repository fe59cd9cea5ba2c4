#!/bin/sh
while read -r _; do :; done
[ "$1" = prepared ] || exit 0
head=
[ ! -f .git/HEAD ] || read -r head <.git/HEAD # Git is asked only if that does not settle it.
[ "$head" = "ref: $TREADLE_BRANCH" ] || [ "$(git symbolic-ref --quiet HEAD)" = "$TREADLE_BRANCH" ] || exit 0
# Git refuses to replace a file that has so much as been touched since it last looked. Adding replaces none.
[ "$TREADLE_ONLY_ADDS" ] || git update-index -q --refresh
exec git read-tree -m -u "$TREADLE_OLD" "$TREADLE_NEW"
