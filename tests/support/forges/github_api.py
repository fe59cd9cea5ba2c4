"""The part of GitHub's REST API that Treadle uses, over a `GitHubProject`.

The description vouches for each shape. The limits, the timing and the rules of a merge are assumptions.
"""

import json
import traceback
from base64 import b64decode
from email.utils import formatdate
from hashlib import sha256

import httpx2

from support.forges.description import operation

R = "/repos/{owner}/{repo}"
_ROUTES = []


def route(method, template):
    def register(function):
        _ROUTES.append((method, template, function))
        return function

    return register


def answer(hub, request):
    """A fault of the fake, or a request that GitHub would not take, is kept for the test's end."""
    try:
        with hub.lock:
            response = _answer(hub, request)
    except Exception:
        hub.faults.append(f"{request.method} {request.target}\n{traceback.format_exc()}")
        response = httpx2.Response(500)
    response.headers["Date"] = formatdate(usegmt=True)
    return response


def _answer(hub, request):
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if request.path.startswith("/logs/"):
        return httpx2.Response(200, text=hub.logs[int(request.path.removeprefix("/logs/"))])
    if not request.is_api:
        is_signed_in = scheme == "Basic" and b64decode(secret).decode() == f"x-access-token:{hub.token}"
        return (
            hub.serve_git(request)
            if is_signed_in
            else httpx2.Response(401, headers={"WWW-Authenticate": "Basic"})
        )
    if (scheme, secret) != ("Bearer", hub.token):
        return httpx2.Response(401, json={"message": "Bad credentials"})
    assert request.headers["X-GitHub-Api-Version"] == "2022-11-28"
    body = json.loads(request.body) if request.body else None
    if request.path == "/api/graphql":  # The description has no GraphQL, so this one query is unchecked.
        found = {"lastEditedAt": hub.issues[body["variables"]["number"]]["edited"]}
        return httpx2.Response(200, json={"data": {"repository": {"issue": found}}})
    for method, template, function in _ROUTES:
        spec = operation(method, template)
        if method == request.method and (
            found := spec.pattern.fullmatch(request.path.removeprefix("/api/v3"))
        ):
            query = dict(httpx2.URL(request.target).params)
            spec.check_request(query, body)
            names = [
                int(value) if value.isdecimal() and len(value) < 9 else value for value in found.groups()[2:]
            ]
            status, given = function(hub, *names, **(body or query))
            return _reply(hub, request, spec, status, given, query)
    raise AssertionError("the fake has no such call")


def _reply(hub, request, spec, status, given, query):
    headers = {}
    if status == 302:
        spec.reply(status, None)
        return httpx2.Response(302, headers={"Location": given})
    if isinstance(given, list):
        size, page = int(query.get("per_page", 30)), int(query.get("page", 1))
        if len(given) > size * page:
            after = httpx2.URL(f"https://github.invalid{request.target}").copy_set_param("page", page + 1)
            headers["Link"] = f'<{after}>; rel="next"'
        given = given[size * (page - 1) : size * page]
    body = spec.reply(status, given)
    if (request.method, status) == ("GET", 200):
        headers["ETag"] = f'W/"{sha256(json.dumps(body).encode()).hexdigest()}"'
        if request.headers.get("If-None-Match") == headers["ETag"]:
            return httpx2.Response(304, headers={"ETag": headers["ETag"]})
    return httpx2.Response(status, json=body, headers=headers)


def _issue(issue):
    shown = {name: issue[name] for name in ("number", "title", "body", "state", "updated_at")}
    more = {"pull_request": {}} if "branch" in issue else {}
    labels = [{"name": name} for name in issue["labels"]]
    return {**shown, **more, "user": {"login": issue["author"]}, "labels": labels}


def _pull(hub, pull):
    shown = {name: pull[name] for name in ("number", "title", "body", "state", "updated_at", "merged_at")}
    return {
        **shown,
        "html_url": hub.link_of(pull["number"]),
        "merge_commit_sha": pull["merged_as"] or "f" * 40,
        "head": {"ref": pull["branch"], "sha": hub.head_of(pull), "repo": {"id": 1}},
        "base": {"ref": pull["target"], "sha": "0" * 40, "repo": {"id": 1}},
    }


def _comment(comment):
    return {"id": comment["id"], "body": comment["body"], "user": {"login": comment["author"]}}


@route("GET", "/user")
def user(hub):
    return 200, {"login": "bot"}


@route("GET", R)
def repository(hub):
    return 200, {"permissions": {"admin": False, "push": "bot" in hub.writers, "pull": True}}


@route("GET", f"{R}/labels")
def labels(hub, **paging):
    return 200, [{"name": name} for name in hub.labels]


@route("GET", f"{R}/collaborators/{{username}}/permission")
def permission(hub, name):
    return 200, {"permission": "write" if name in hub.writers else "read"}


@route("GET", f"{R}/branches/{{branch}}")
def branch(hub, name):
    return 200, {"commit": {"sha": hub.tip(name)}}


@route("GET", f"{R}/issues")
def issues(hub, state, labels, **paging):
    found = (
        one for one in reversed(hub.issues.values()) if one["state"] == state and labels in one["labels"]
    )
    return 200, [*map(_issue, found)]


@route("PATCH", f"{R}/issues/comments/{{comment_id}}")
def edit_comment(hub, comment_id, body):
    (found,) = [
        (one, said) for one in hub.issues.values() for said in one["comments"] if said["id"] == comment_id
    ]
    found[1]["body"] = body
    return 200, _comment(found[1])


@route("GET", f"{R}/issues/{{issue_number}}")
def issue(hub, number):
    return (200, _issue(hub.issues[number])) if number in hub.issues else (410, {"message": "Deleted"})


@route("PATCH", f"{R}/issues/{{issue_number}}")
def edit_issue(hub, number, state):
    hub.set_state(number, state, by="bot")
    return 200, _issue(hub.issues[number])


@route("GET", f"{R}/issues/{{issue_number}}/events")
def events(hub, number, **paging):
    return 200, hub.issues[number]["events"]


@route("GET", f"{R}/issues/{{issue_number}}/comments")
def comments(hub, number, **paging):
    return 200, [*map(_comment, hub.issues[number]["comments"])]


@route("POST", f"{R}/issues/{{issue_number}}/comments")
def add_comment(hub, number, body):
    hub.comment(number, body, by="bot")
    return 201, _comment(hub.issues[number]["comments"][-1])


@route("GET", f"{R}/pulls")
def pulls(hub, state, head=None, **paging):
    found = [one for one in reversed(hub.issues.values()) if "branch" in one and one["state"] == state]
    return 200, [_pull(hub, one) for one in found if head in (None, f"owner:{one['branch']}")]


@route("POST", f"{R}/pulls")
def add_pull(hub, head, base, title, body):
    if pulls(hub, "open", f"owner:{head}")[1]:
        return 422, {"message": "Validation Failed", "errors": [{"code": "custom", "message": "It exists."}]}
    return 201, _pull(hub, hub.add_pull(head, base, title, body))


@route("GET", f"{R}/pulls/{{pull_number}}")
def pull(hub, number):
    state = "blocked" if hub.unmet_rule(number) else "clean"
    return 200, {**_pull(hub, hub.issues[number]), "mergeable_state": state}


@route("PATCH", f"{R}/pulls/{{pull_number}}")
def edit_pull(hub, number, **changes):
    hub.change(number, **changes)
    return 200, _pull(hub, hub.issues[number])


@route("GET", f"{R}/pulls/{{pull_number}}/reviews")
def reviews(hub, number, **paging):
    found = hub.issues[number]["reviews"]
    return 200, [{**_comment(one), "state": one["state"], "commit_id": one["commit"]} for one in found]


@route("GET", f"{R}/pulls/{{pull_number}}/reviews/{{review_id}}/comments")
def line_comments(hub, number, review_id, **paging):
    (review,) = [one for one in hub.issues[number]["reviews"] if one["id"] == review_id]
    return 200, [
        {**_comment({**review, "body": body}), "path": path, "line": line}
        for path, line, body in review["lines"]
    ]


@route("PUT", f"{R}/pulls/{{pull_number}}/merge")
def merge(hub, number, sha, merge_method, commit_title, commit_message):
    if sha != hub.head_of(hub.issues[number]):
        return 409, {"message": "Head branch was modified."}
    if why := hub.unmet_rule(number):
        return 405, {"message": why}
    hub.merge(number, merge_method, f"{commit_title}\n\n{commit_message}")
    return 200, {"sha": hub.issues[number]["merged_as"], "merged": True}


@route("GET", f"{R}/commits/{{ref}}/status")
def status(hub, commit, **paging):
    found = hub.statuses[commit].items()
    return 200, {
        "statuses": [
            {"context": name, "state": state, "description": words} for name, (state, words) in found
        ]
    }


def _jobs(hub, commit):
    return [{"id": job, "name": "test", "conclusion": "failure"} for job in hub.jobs[commit]]


@route("GET", f"{R}/commits/{{ref}}/check-runs")
def check_runs(hub, commit, **paging):
    return 200, {"check_runs": [{**job, "app": {"slug": "github-actions"}} for job in _jobs(hub, commit)]}


@route("GET", f"{R}/actions/runs")
def workflow_runs(hub, head_sha, **paging):
    return 200, {"workflow_runs": [{"id": job} for job in hub.jobs[head_sha]]}


@route("GET", f"{R}/actions/runs/{{run_id}}/jobs")
def jobs(hub, run, **paging):
    return 200, {"jobs": [job for commit in [*hub.jobs] for job in _jobs(hub, commit) if job["id"] == run]}


@route("GET", f"{R}/actions/jobs/{{job_id}}/logs")
def log(hub, job):
    return 302, f"/logs/{job}"
