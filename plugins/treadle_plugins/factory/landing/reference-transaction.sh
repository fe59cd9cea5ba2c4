#!/bin/sh
while read -r _; do :; done
[ "$1" = prepared ] && [ "$(git symbolic-ref --quiet HEAD)" = "$TREADLE_BRANCH" ] || exit 0
git update-index -q --refresh
exec git read-tree -m -u "$TREADLE_OLD" "$TREADLE_NEW"
