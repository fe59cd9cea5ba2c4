"""A program: the smallest ACP agent, for what the real CLIs cannot be made to do.

The last line of a prompt is a JSON list of moves, each a function below and its arguments. Any other prompt
is repeated back.
"""

import json
import os
import sys
from pathlib import Path

FLAGS = sys.argv[1:]
AUTH_METHODS = [flag.removeprefix("--auth=") for flag in FLAGS if flag.startswith("--auth=")]
OPTIONS = [{"optionId": f"id-{kind}", "name": kind, "kind": kind} for kind in ("allow_always", "allow_once")]


def frame(**message):
    return json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False) + "\n"


def raw(text):
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def update_frame(kind, /, **fields):
    return frame(
        method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}}
    )


def update(kind, fields):
    raw(update_frame(kind, **fields))


def say(text, times=1):
    update("agent_message_chunk", {"content": {"type": "text", "text": text * times}})


def say_bytewise(text):
    for byte in update_frame("agent_message_chunk", content={"type": "text", "text": text}).encode():
        os.write(1, bytes([byte]))
        os.sched_yield()


def say_sign_in():
    say(signed_in_by)


def compact(id, status):
    if hears_of_compaction:
        summary = [{"type": "text", "text": "So far."}]
        update("compaction_update", {"compactionId": id, "status": status, "summary": summary})


def cost(total):
    update("usage_update", {"used": 1, "size": 9, "cost": {"amount": total, "currency": "USD"}})


def ask(call, options=OPTIONS):
    params = {"sessionId": "s", "toolCall": call, "options": options}
    raw(frame(id="ask", method="session/request_permission", params=params))
    answer = next(message for message in map(json.loads, sys.stdin) if message.get("id") == "ask")
    return answer["result"]["outcome"].get("optionId") == "id-allow_once"


def write(paths, asking):
    call = {
        "toolCallId": paths[0],
        "title": "write",
        "kind": "edit",
        "locations": [{"path": p} for p in paths],
    }
    update("tool_call", call)
    try:
        if asking and not ask(call):
            raise PermissionError
        for path in paths:
            Path(path).write_text("written")
        status = "completed"
    except OSError:
        status = "failed"
    update("tool_call_update", {"toolCallId": paths[0], "status": status})


def prompt(text):
    result = {"stopReason": "end_turn"}
    last = text.splitlines()[-1]
    for name, *arguments in json.loads(last) if last.startswith("[") else [["say", text]]:
        match name:
            case "exit":
                print("giving up", file=sys.stderr)
                sys.exit(*arguments)
            case "fail":
                return {"error": {"code": arguments[0], "message": "refused"}}
            case "result":
                result |= arguments[0]
            case "echo":
                say(text)
            case _:
                globals()[name](*arguments)
    return {"result": result}


signed_in_by = None
for request in map(json.loads, sys.stdin):
    match request.get("method"):
        case "initialize":
            can = {"loadSession": "--forgetful" not in FLAGS}
            answer = {"result": {"protocolVersion": 2 if "--v2" in FLAGS else 1, "agentCapabilities": can}}
            answer["result"]["authMethods"] = [{"id": id, "name": id} for id in AUTH_METHODS]
            hears_of_compaction = "compaction" in request["params"]["clientCapabilities"].get("session", {})
        case "authenticate":
            signed_in_by, answer = request["params"]["methodId"], {"result": {}}
        case "session/new" | "session/load" if AUTH_METHODS and not signed_in_by:
            answer = {"error": {"code": -32000, "message": "Authentication required"}}
        case "session/new":
            answer = {"result": {"sessionId": "s"}}
        case "session/load":
            say("replayed")
            update("tool_call", {"toolCallId": "old", "title": "old", "status": "completed"})
            answer = {"result": {}}
        case "session/prompt":
            answer = prompt(request["params"]["prompt"][0]["text"])
        case _:
            continue
    raw(frame(id=request["id"], **answer))
