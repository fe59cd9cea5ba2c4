"""A task's way out: what may be pushed, its one pull request, and the merge."""

import re
from collections.abc import Sequence
from dataclasses import replace

from treadle_plugins import Published, TaskPublish
from treadle_plugins.forge import inert, wording
from treadle_plugins.forge.desk import Desk, issue_of, pull_number
from treadle_plugins.forge.protocol import Obstacle, Pull
from treadle_plugins.forge.pulls import Pulls
from treadle_plugins.forge.standing import Standing
from treadle_plugins.git import shown

MAX_TITLE = 240
_NO_REBASE = "A rebase would drop what was changed in a merge on its branch. Squash or merge it yourself."
# A link in the place of one of these folders changes all that is in it.
_RUN_BY_A_PUSH = re.compile(
    r"\.(github|gitea|forgejo)(/(workflows|actions)(/.*)?)?"
    r"|\.(buildkite|circleci|woodpecker)(/.*)?"
    r"|(\.(appveyor|cirrus|drone|gitlab-ci|travis|woodpecker)|azure-pipelines)\.ya?ml|Jenkinsfile",
    re.IGNORECASE | re.DOTALL,
)
# Gitea makes a draft of a pull request whose title begins so.
_DRAFT = re.compile(r"^(wip:|\[wip\]) *", re.IGNORECASE)


def workflows_among(paths: Sequence[str]) -> list[str]:
    return [shown(path) for path in paths if _RUN_BY_A_PUSH.fullmatch(path)]


async def publish(desk: Desk, pulls: Pulls, e: TaskPublish) -> Published:
    """It looks before each write, so it can be run again after a crash at any point."""
    forge, task, issue = desk.forge, e.task, issue_of(e.task)
    subject, _, body = inert.plain(e.message).partition("\n")
    pulls.watch(task.id)
    pull = await (forge.pull(pull_number(task.link)) if task.link else forge.pull_from(task.branch))
    if pull is None and task.may_be_opened:  # A person may have closed it since.
        closed = (one for one in await forge.lately_closed_pulls() if one.link not in task.former_links)
        pull = next((one for one in closed if one.head == e.head), None)
    if pull is None:
        title = (_DRAFT.sub("", subject) or task.id)[:MAX_TITLE]
        pull = await forge.add_pull(task.branch, e.target, title, wording.pull_body(e, issue))
        desk.api.observe("pull-request", taskId=task.id, link=pull.link)
    elif pull.is_open and (text := wording.pull_body(e, issue, pull.body)) != pull.body:
        await forge.edit_pull(pull, text)
    waiting = Published(link=pull.link, remark="\n".join(task.concerns))
    is_as_gated = pull.is_open and (pull.head, pull.target) == (e.head, e.target)
    if e.is_new_head or not is_as_gated:
        return waiting
    return await _merge(desk, pulls, e, pull, f"{subject} (#{pull.number})", body.strip()) or waiting


async def _merge(
    desk: Desk, pulls: Pulls, e: TaskPublish, pull: Pull, title: str, body: str
) -> Published | None:
    if desk.options.merge is None:
        return None
    # The gate has taken its time, and people may have spoken since.
    standing = await Standing.of(desk, pull)
    obstacle = await standing.obstacle(desk, e.task) or await pulls.late_ci_at_merge(e, standing)
    if obstacle is None:
        if desk.options.merge == "rebase" and not await desk.factory.survives_rebase(e):
            obstacle = Obstacle(words=_NO_REBASE)
        else:
            obstacle = await desk.forge.merge(pull, desk.options.merge, title, body)
        if obstacle and not obstacle.is_passing:
            pulls.note_refusal(e.task.id, standing, obstacle)
    published = Published(link=pull.link)
    if obstacle:
        return replace(published, remark="\n".join([obstacle.words, *e.task.concerns]))
    return replace(published, merged_as=(await desk.forge.pull(pull.number)).merged_as)
