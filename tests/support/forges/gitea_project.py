"""A repository on a real Gitea, and what people do there."""

import secrets
import time

from support.forges.gitea_server import PEOPLE
from support.forges.relay import forwarding_to

PATIENCE = 240
"""Seconds for what Gitea does in the background. It only ends a test that is failing."""


class GiteaProject:
    kind, faults = "gitea", ()

    def __init__(self, client, tokens, *, private=True):
        self._client, self._tokens, self.token = client, tokens, tokens["bot"]
        self.answer = forwarding_to(client)
        made = self.call(
            "POST", "/user/repos", name=f"p{secrets.token_hex(4)}", private=private, default_branch="main"
        )
        self.name = made["full_name"]
        self._repo = f"/repos/{self.name}"
        login = f"://owner:{tokens['owner']}@"
        self.direct_address = made["clone_url"].replace("://", login)
        for user, permission in {"bot": "write", "writer": "write", "stranger": "read"}.items():
            self.call("PUT", f"{self._repo}/collaborators/{user}", permission=permission)
        self._label = self.call("POST", f"{self._repo}/labels", name="treadle", color="#00aa00")["id"]

    def call(self, method, path, *, by="owner", **body):
        headers = {"Authorization": f"Bearer {self._tokens[by]}"}
        response = self._client.request(method, f"/api/v1{path}", json=body or None, headers=headers)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def move_to_an_organisation(self, teams):
        """`teams` has the members for each right. Nobody is a collaborator any more."""
        owner = self.call("POST", "/orgs", username=f"o{secrets.token_hex(4)}")["username"]
        for user in PEOPLE:
            self.call("DELETE", f"{self._repo}/collaborators/{user}")
        self.name = self.call("POST", f"{self._repo}/transfer", new_owner=owner)["full_name"]
        self._repo = f"/repos/{self.name}"
        for right, members in teams.items():
            team = {"name": right, "permission": right, "units": ["repo.code", "repo.issues", "repo.pulls"]}
            made = self.call("POST", f"/orgs/{owner}/teams", includes_all_repositories=True, **team)
            for user in members:
                self.call("PUT", f"/teams/{made['id']}/members/{user}")

    def protect(self, approvals=0, checks=()):
        rules = {"enable_push": True, "enable_push_whitelist": True, "push_whitelist_usernames": ["owner"]}
        rules |= {"enable_status_check": bool(checks), "status_check_contexts": [*checks]}
        self.call(
            "POST",
            f"{self._repo}/branch_protections",
            rule_name="main",
            required_approvals=approvals,
            **rules,
        )

    def open_issue(self, title, body="", *, by="writer"):
        return self.call("POST", f"{self._repo}/issues", by=by, title=title, body=body)["number"]

    def label(self, number, *, by="writer"):
        self.call("POST", f"{self._repo}/issues/{number}/labels", by=by, labels=[self._label])

    def unlabel(self, number):
        self.call("DELETE", f"{self._repo}/issues/{number}/labels/{self._label}", by="writer")

    def edit(self, number, *, by, **fields):
        self.call("PATCH", f"{self._repo}/issues/{number}", by=by, **fields)

    def set_state(self, number, state, *, by="writer"):
        self.edit(number, by=by, state=state)

    def comment(self, number, body, *, by="writer"):
        self.call("POST", f"{self._repo}/issues/{number}/comments", by=by, body=body)

    def comments(self, number, *, by="bot"):
        found = self.call("GET", f"{self._repo}/issues/{number}/comments")
        return [one["body"] for one in found if one["user"]["login"] == by]

    def state(self, number):
        return self.call("GET", f"{self._repo}/issues/{number}")["state"]

    def pulls(self):
        found = sorted(self.call("GET", f"{self._repo}/pulls?state=all"), key=lambda one: one["number"])
        return [
            {**one, "branch": one["head"]["ref"], "head": one["head"]["sha"], "link": one["html_url"]}
            for one in found
        ]

    def review(self, number, verdict, body="", *, lines=(), by="writer"):
        event = {"approve": "APPROVED", "changes": "REQUEST_CHANGES", "comment": "COMMENT"}[verdict]
        comments = [{"path": path, "new_position": line, "body": text} for path, line, text in lines]
        (pull,) = [one for one in self.pulls() if one["number"] == number]
        review = {"event": event, "body": body, "comments": comments, "commit_id": pull["head"]}
        self.call("POST", f"{self._repo}/pulls/{number}/reviews", by=by, **review)

    def status(self, commit, state, words="", name="ci"):
        self.call("POST", f"{self._repo}/statuses/{commit}", state=state, context=name, description=words)

    def fail_job(self, commit, log):
        """As a runner of Gitea Actions would. The commit has a workflow that a push to its branch starts."""
        token = self.call("POST", f"{self._repo}/actions/runners/registration-token")["token"]
        runner = self._as_runner({}, "Register", name="tests", token=token, labels=["any"])["runner"]
        headers = {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
        task = _eventually(lambda: self._as_runner(headers, "FetchTask").get("task"))
        assert task["context"]["sha"] == commit
        when = "2026-01-01T00:00:00Z"
        rows = [{"time": when, "content": line} for line in log]
        self._as_runner(headers, "UpdateLog", taskId=task["id"], index=0, rows=rows, noMore=True)
        self._as_runner(
            headers, "UpdateTask", state={"id": task["id"], "result": "RESULT_FAILURE", "stoppedAt": when}
        )

    def merge(self, number, method="squash", **options):
        def has_merged():
            headers = {"Authorization": f"Bearer {self._tokens['writer']}"}
            path = f"/api/v1{self._repo}/pulls/{number}/merge"
            response = self._client.post(path, json={"Do": method, **options}, headers=headers)
            assert response.is_success or "again later" in response.text, response.text
            return response.is_success

        _eventually(has_merged)

    def update_by_rebase(self, number):
        self.call("POST", f"{self._repo}/pulls/{number}/update?style=rebase", by="writer")

    def tip(self, branch="main"):
        return self.call("GET", f"{self._repo}/branches/{branch}")["commit"]["id"]

    def _as_runner(self, headers, call, **body):
        path = f"/api/actions/runner.v1.RunnerService/{call}"
        return self._client.post(path, json=body, headers=headers).raise_for_status().json()


def _eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return value
