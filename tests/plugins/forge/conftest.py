from contextlib import ExitStack

import httpx2
import pytest

from support.forges.gitea_project import GiteaProject
from support.forges.gitea_server import running_gitea
from support.forges.github_project import GitHubProject
from support.forges.team import team_on


@pytest.fixture(scope="session")
def gitea():
    with (
        running_gitea() as (url, tokens),
        httpx2.Client(base_url=url, trust_env=False, timeout=240) as client,
    ):
        yield client, tokens


@pytest.fixture(params=["gitea", "github"])
def kind(request):
    return request.param


@pytest.fixture
def start(request, kind, tmp_path):
    """Makes a team on a new project, which is private unless it says otherwise."""
    with ExitStack() as stack:

        def start(files=None, *, private=True, **rules):
            if kind == "gitea":
                hub = GiteaProject(*request.getfixturevalue("gitea"), private=private)
            else:
                hub = GitHubProject(tmp_path / "github")
            return stack.enter_context(team_on(hub, tmp_path, files, **rules))

        yield start
