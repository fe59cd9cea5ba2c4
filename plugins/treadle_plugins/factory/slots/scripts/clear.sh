#!/bin/sh -e
# Deletes what is no work. It writes nothing, so it runs on a full disk.
: "${work?}" # The scripts before this one set this.
cd "$work"
find_their_index
case $1 in
objects) ours prune --expire=now ;;
ignored) on_their_index clean --quiet --force -d -X ;;
esac
