# Lists in `made` what the checkout, `setup` or a gate has changed, in files that the saved work leaves alone.
ours diff-tree -r "$start" HEAD >../work
ours diff-index --cached "$start" >../changes
awk -F '\t' 'FILENAME == ARGV[1] { work[$2]; next } !($2 in work)' ../work ../changes >../made.new
mv ../made.new ../made

# New files are also kept from the agent's `git add -A`, one by one: their folders may hold its work.
{ for name; do printf '%s\n' "$name"; done; grep '^:000000' ../made | cut -f 2; } | patterns >>.git/info/exclude || true
