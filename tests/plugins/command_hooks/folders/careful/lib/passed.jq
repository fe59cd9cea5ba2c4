# Whether the transcript has a run of the checks whose result is no error.
[.[].message.content | arrays | .[]] as $blocks
| [$blocks[] | select(.type == "tool_use" and .name == "Bash" and (.input.command | test("check"))) | .id] as $runs
| any($blocks[]; .type == "tool_result" and (.is_error | not) and IN(.tool_use_id; $runs[]))
