#!/bin/sh -e
# Lists the submodules that the clone began with, that the agent's index has, and that .gitmodules names.
: "${here?}" "${work?}" # The scripts before this one set these.
cd "$work"
find_their_index
ours ls-files -z --stage | matching ^160000 >"$here/links.start"
rm -f "$here/links.theirs"
if on_their_index ls-files -z --stage >"$here/entries"; then
    matching ^160000 <"$here/entries" >"$here/links.theirs"
fi
ours config -z --file .gitmodules --get-regexp '^submodule\..*\.path$' >"$here/links.named" 2>/dev/null || true
