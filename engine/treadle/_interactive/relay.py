"""A program: the command hook that Claude Code runs. It needs the standard library alone.

It passes the hook's input to the engine's socket and prints the answer. With no answer, it fails closed.
"""

import json
import socket
import sys

GONE = (
    "Treadle's engine did not answer, so every tool call is denied. `treadle log` may show why. "
    "Leave Claude Code, and go on with `treadle claude --continue`."
)


def main() -> int:
    address, event = sys.argv[1:]
    hook = sys.stdin.buffer.read()
    try:
        with socket.socket(socket.AF_UNIX) as engine:
            engine.connect(address)
            engine.sendall(hook.replace(b"\n", b" ") + b"\n")
            answer = json.load(engine.makefile("rb"))
    except (OSError, ValueError):
        if event == "PreToolUse":
            print(GONE, file=sys.stderr)
            return 2
        # No plugin has seen the result of a call that was under way, so the model does not go on with it.
        has_result = event in ("PostToolUse", "PostToolUseFailure")
        answer = {"continue": False, "stopReason": GONE} if has_result else {"systemMessage": GONE}
    print(json.dumps(answer))
    return 0


if __name__ == "__main__":
    sys.exit(main())
