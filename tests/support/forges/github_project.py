"""A repository on a fake GitHub: its state, a real git behind it, and what people do there."""

import os
import re
import subprocess
import threading
from collections import defaultdict
from datetime import UTC, datetime
from itertools import count

import httpx2

from support.forges import github_api

_PROTECTION = """#!/bin/sh
[ -z "$REQUEST_METHOD" ] || ! grep -q ' refs/heads/main$' || { echo 'The branch is protected'; exit 1; }
"""
_CLOSES = re.compile(r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+#(\d+)", re.IGNORECASE)


def _now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


class GitHubProject:
    kind, name, token = "github", "owner/project", "dummy-token-of-the-bot-0123456789"

    def __init__(self, folder):
        self._root, self._bare = folder, folder / f"{self.name}.git"
        self.direct_address = str(self._bare)
        self.lock, self.faults, self._ids = threading.RLock(), [], count(1000)
        self.writers, self.labels, self.issues = {"owner", "bot", "writer"}, ["treadle"], {}
        self.statuses, self.jobs, self.logs = defaultdict(dict), defaultdict(list), {}
        self._rules, self._numbers = (0, ()), count(1)
        self._bare.mkdir(parents=True)
        self._git("init", "-q", "--bare", "-b", "main")
        self._git("config", "http.receivepack", "true")
        (hook := self._bare / "hooks/pre-receive").write_text(_PROTECTION)
        hook.chmod(0o755)

    def answer(self, request):
        return github_api.answer(self, request)

    def protect(self, approvals=0, checks=()):
        self._rules = approvals, checks

    def open_issue(self, title, body="", *, by="writer"):
        number = next(self._numbers)
        issue = {
            "number": number,
            "title": title,
            "body": body,
            "author": by,
            "state": "open",
            "edited": None,
        }
        self.issues[number] = {**issue, "labels": [], "events": [], "comments": [], "updated_at": _now()}
        return number

    def change(self, number, **fields):
        self.issues[number].update(fields, updated_at=_now())

    def label(self, number, *, by="writer"):
        self._event(number, "labeled", by, label={"name": "treadle"})
        self.change(number, labels=["treadle"])

    def unlabel(self, number):
        self._event(number, "unlabeled", "writer", label={"name": "treadle"})
        self.change(number, labels=[])

    def edit(self, number, *, by, **fields):
        if "title" in fields:
            self._event(number, "renamed", by, rename={})
        self.change(number, **fields, **({"edited": _now()} if "body" in fields else {}))

    def set_state(self, number, state, *, by="writer"):
        if state == "open":  # The description lists no shape for it, though the docs name this event.
            self._event(number, "reopened", by, lock_reason="")
        self.change(number, state=state)

    def comment(self, number, body, *, by="writer"):
        self.issues[number]["comments"].append({"id": next(self._ids), "author": by, "body": body})
        self.change(number)

    def comments(self, number, *, by="bot"):
        return [one["body"] for one in self.issues[number]["comments"] if one["author"] == by]

    def state(self, number):
        return self.issues[number]["state"]

    def add_pull(self, branch, target, title, body):
        number = self.open_issue(title, body, by="bot")
        self.change(
            number, branch=branch, target=target, reviews=[], merged_at=None, merged_as=None, head=None
        )
        return self.issues[number]

    def pulls(self):
        found = (one for one in self.issues.values() if "branch" in one)
        return [{**one, "head": self.head_of(one), "link": self.link_of(one["number"])} for one in found]

    def link_of(self, number):
        return f"https://github.invalid/{self.name}/pull/{number}"

    def review(self, number, verdict, body="", *, lines=(), by="writer"):
        state = {"approve": "APPROVED", "changes": "CHANGES_REQUESTED", "comment": "COMMENTED"}[verdict]
        review = {"id": next(self._ids), "author": by, "state": state, "body": body, "lines": lines}
        self.issues[number]["reviews"].append({**review, "commit": self.head_of(self.issues[number])})
        self.change(number)

    def status(self, commit, state, words="", name="ci"):
        self.statuses[commit][name] = state, words

    def fail_job(self, commit, log):
        self.jobs[commit].append(job := next(self._ids))
        self.logs[job] = "".join(f"2026-01-01T00:00:00.0000000Z {line}\n" for line in log)

    def unmet_rule(self, number):
        pull, (approvals, checks) = self.issues[number], self._rules
        last = {one["author"]: one["state"] for one in pull["reviews"] if one["author"] in self.writers}
        if [*last.values()].count("APPROVED") < approvals:
            return "An approving review is required."
        passed = {
            name for name, (state, _) in self.statuses[self.head_of(pull)].items() if state == "success"
        }
        return None if passed.issuperset(checks) else "A required status check is expected."

    def merge(self, number, method="squash", message=None):
        pull = self.issues[number]
        head, tip = self.head_of(pull), self.tip(pull["target"])
        parents = ["-p", tip, *(["-p", head] if method == "merge" else [])]
        tree, message = self._git("merge-tree", "--write-tree", tip, head), message or pull["title"]
        commit = self._git("commit-tree", tree, *parents, "-m", message)
        self._git("update-ref", f"refs/heads/{pull['target']}", commit, tip)
        self.change(number, state="closed", merged_at=_now(), merged_as=commit, head=head)
        for closed in _CLOSES.findall(
            f"{pull['body']}\n{self._git('log', '--format=%B', f'{tip}..{commit}')}"
        ):
            self.set_state(int(closed), "closed")

    def tip(self, branch="main"):
        return self._git("rev-parse", f"refs/heads/{branch}")

    def head_of(self, pull):
        return pull["head"] or self.tip(pull["branch"])

    def serve_git(self, request):
        cgi = {
            "GIT_PROJECT_ROOT": str(self._root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.target.partition("?")[2],
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        }
        env = {"PATH": os.environ["PATH"], **cgi}
        done = subprocess.run(["git", "http-backend"], input=request.body, env=env, capture_output=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return httpx2.Response(int(headers.pop("Status", "200")[:3]), headers=headers, content=body)

    def _event(self, number, kind, by, **fields):
        event = {"id": next(self._ids), "event": kind, "actor": {"login": by}, "created_at": _now()}
        self.issues[number]["events"].append({**event, **fields})

    def _git(self, *args):
        identity = ("-c", "user.name=Forge", "-c", "user.email=forge@example.invalid")
        options = {"cwd": self._bare, "env": {"PATH": os.environ["PATH"]}, "text": True}
        return subprocess.check_output(["git", *identity, *args], **options).strip()
