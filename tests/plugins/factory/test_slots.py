"""What goes into a slot, and what comes out of it."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.cloning import fresh_clone, plain_git
from support.factory import Shop
from treadle import SetupError, sandbox_problem
from treadle.testing import Call, Say
from treadle_plugins import Gate, SlotGuard


async def test_whatever_a_slot_holds_stays_recoverable_with_eight_open_at_once(shop):
    flag, planted = shop.root / "all-open", shop.root / "planted"
    fail = "echo BROKEN > broken"
    shop.add(
        untracked="echo BROKEN > 'new file'",
        modified="echo BROKEN > base.txt",
        detached=f"git checkout -q --detach && {fail} && git add . && git commit -qm Detached",
        aside="git checkout -qb side && touch a && git add a && git commit -qm Aside && git checkout -q - && "
        f"echo stashed > base.txt && git stash -q && {fail}",
        locked=f"touch .git/index.lock .git/HEAD.lock; {fail}",
        gone=f"rm -rf .git; {fail}",
        nested="git init -q sub && git init -q sub/deep && echo BROKEN > sub/deep/f && chmod a-w sub/deep",
        trapped=f"git config filter.x.clean 'touch {planted}; echo lost'; {fail}; "
        f"git config core.fsmonitor 'touch {planted}'; echo '* filter=x' > .gitattributes",
    )

    def script(prompt):
        opened.append(prompt)
        if len(opened) == 8:
            flag.touch()
        yield Call("Bash", command=f"until [ -e {flag} ]; do sleep 0.1; done; {prompt}")

    opened = []
    tasks = await shop.drain(script, slots=8, attempts=1)

    assert {task["state"] for task in tasks.values()} == {"parked"}
    places = {"untracked": "new file", "modified": "base.txt", "nested": "sub/deep/f"}
    for name, task in tasks.items():
        assert shop.git("show", f"{task['ref']}:{places.get(name, 'broken')}") == "BROKEN", name
    assert "Detached" in shop.git("log", tasks["detached"]["ref"])
    assert "Aside" in shop.git("log", tasks["aside"]["ref"])
    assert "+stashed" in shop.git("log", "-p", "-m", tasks["aside"]["ref"])
    assert not planted.exists()
    assert shop.git("branch", "--format=%(refname)") == "refs/heads/main"
    assert shop.git("status", "--porcelain") == ""
    assert not any(r["slot"].startswith(str(shop.repo)) for r in shop.records("task-start"))


async def test_only_the_agents_own_work_lands(tmp_path):
    shop = Shop(tmp_path / "a b?%20", {".gitignore": ".env\n*.log\n", "conf/shared": "x\n", "lock": ""})
    shop.commit({"gone": "", "edited": ""})
    shop.write({".env": "dummy-secret\n", "conf/local": "dummy-secret\n", "keys/a": "dummy-secret\n"})
    shop.add(
        idle="true",
        leaky="git checkout -qb idea && echo precious > idea && git add idea && git commit -qm Idea && "
        "git checkout -qb mixed treadle && echo rescued > mixed && git add -f mixed .env && "
        "git commit -qm Mixed && git checkout -q treadle && cp keys/a .env && "
        "git add -f .env conf/local && git commit -qm Oops && echo > .gitignore && touch leaky",
        tidy="touch kept.log lost.log && git add -f kept.log made/wanted && git commit -qm 'My words' && "
        "touch loose made/guide && echo mine > edited",
    )
    gate = Gate(commands=["test -f .env -a -f conf/local -a -f keys/a -a -f made/it && touch gate-litter"])
    setup = ["mkdir -p made && touch made/it made/wanted made/é && rm gone && date +%N | tee lock > edited"]

    tasks = await shop.drain(gate=gate, copy=[".env", "conf", "keys/a", "absent"], setup=setup, slots=3)

    assert shop.states() == {"idle": "no-change", "leaky": "merged", "tidy": "merged"}
    assert tasks["idle"]["commit"] is None
    added = {"leaky", "kept.log", "loose", "made/guide", "made/wanted"}
    assert shop.files() == {".gitignore", "conf/shared", "lock", "gone", "edited", *added}
    assert (shop.git("show", "main:lock"), shop.git("show", "main:edited")) == ("", "mine")
    assert {"Idea", "+precious", "+rescued"} <= set(
        shop.git("log", "-p", "--format=%s", tasks["leaky"]["ref"]).splitlines()
    )
    assert "dummy-secret" not in shop.git("log", "--all", "-p", "-m")
    assert "My words" in shop.git("log", "-1", tasks["tidy"]["commit"])
    assert set(shop.git("log", "--all", "--format=%an %ae").splitlines()) == {
        "Shop Keeper shop@example.invalid"
    }
    fresh_clone(shop)


async def test_a_pass_that_a_fresh_slot_would_not_give_does_not_land(tmp_path):
    shop = Shop(tmp_path, {".gitignore": "helper\n", ".gitattributes": "app text\n"})
    shop.add(
        leaning="touch app helper",
        dos=r"printf 'x\r\n' > app",
        untracked="echo BROKEN > new",
        locked="echo BROKEN > other && touch .git/index.lock",
    )
    checks = ["test ! -e app || test -e helper || grep -q x. app", "! git grep BROKEN HEAD"]
    gate = Gate(commands=checks, max_blocks=0)

    tasks = await shop.drain(gate=gate, attempts=1, slots=4)

    assert set(shop.states().values()) == {"parked"}
    assert "HEAD:new:BROKEN" in tasks["untracked"]["reason"]
    assert shop.files() == {".gitignore", ".gitattributes"}


async def test_a_red_gates_files_and_line_ends_are_not_work_but_its_fixes_and_a_submodule_are(tmp_path):
    shop, library = Shop(tmp_path, {"stamp": "", "dos.txt": "x\r\n"}), Shop(tmp_path / "library")
    before = shop.commit({".gitattributes": "*.txt text\n"})
    shop.add(task="task")
    check = "date +%N | tee report > stamp; ! grep -s untidy code || { echo tidy > code; false; }"

    def script(prompt):
        submodule = f"git -c protocol.file.allow=always submodule add {library.repo} lib"
        yield Call("Bash", command=f"echo untidy > code && {submodule}")
        yield Say("Done.")
        yield Call("Bash", command="touch more && git add ':!stamp' ':!dos.txt'")

    await shop.drain(script, gate=Gate(commands=[check]), attempts=1)

    assert shop.git("diff", "--name-only", before, "main").split() == [".gitmodules", "code", "lib", "more"]
    assert shop.git("show", "main:code") == "tidy"
    assert shop.git("rev-parse", "main:lib") == library.git("rev-parse", "HEAD")
    fresh_clone(plain_git(shop), check)


async def test_a_required_filter_that_slots_would_bypass_stops_the_start(shop):
    shop.git("config", "filter.crypt.required", "yes")
    with pytest.raises(SetupError, match=r"requires filter\.crypt\."):
        await shop.drain()


@pytest.mark.parametrize("folder", ["~no-such-user/slots", "../repo.txt/slots"])
async def test_a_slots_dir_that_cannot_be_used_is_refused(shop, folder):
    (shop.root / "repo.txt").touch()
    shop.slots = Path(folder)
    with pytest.raises(SetupError, match="Set slots_dir"):
        await shop.drain()


@pytest.fixture
def installed(tmp_path):
    """A shop whose package is installed, editable, in a virtual environment in the checkout."""
    shop = Shop(tmp_path, {".gitignore": ".venv\n__pycache__\n", "src/pkg.py": "ok = True\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", shop.repo / ".venv"], check=True)
    (site,) = shop.repo.glob(".venv/lib/*/site-packages")
    (site / "pkg.pth").write_text(f"{shop.repo}/src\n")
    shop.add(breaking="echo 'ok = False' > src/pkg.py")
    return shop, {"PATH": f"{shop.repo}/.venv/bin:{shop.env['PATH']}"}


async def test_the_gate_tests_the_slots_code_despite_an_editable_install_of_the_checkout(installed):
    shop, env = installed
    gate = Gate(commands=["python -c 'import pkg; assert pkg.ok'"], max_blocks=0)

    tasks = await shop.drain(gate=gate, env=env, attempts=1)

    assert tasks["breaking"]["state"] == "parked"
    assert "AssertionError" in tasks["breaking"]["reason"]


@pytest.mark.parametrize("sandbox", ["bwrap", "landlock"])
async def test_a_gate_that_reaches_only_the_checkouts_code_stops_the_start_with_a_hint(installed, sandbox):
    shop, env = installed
    if problem := await sandbox_problem(sandbox):
        pytest.skip(problem)
    gate = Gate(commands=["git log -1 && python -I -c 'import pkg; assert pkg.ok'"])
    with pytest.raises(SetupError, match=r"(?s)(No module named|PermissionError).*setup = "):
        await shop.drain(gate=gate, guard=SlotGuard(sandbox=sandbox), env=env)
    assert shop.tasks()["breaking"]["attempts"] == 0


async def test_a_slot_that_stayed_for_a_file_is_saved_and_removed_once_a_person_has_mended_it(shop):
    shop.add(sealed="echo mine > sealed && chmod 0 sealed")

    async with shop.factory() as factory:
        await factory.run(until_idle=True)

    (kept,) = shop.slots.glob("*/*/repo/sealed")
    assert shop.states() == {"sealed": "parked"}
    assert str(kept.parent) in shop.tasks()["sealed"]["reason"]

    kept.chmod(0o644)
    tasks = await shop.drain()
    assert shop.git("show", f"{tasks['sealed']['ref']}:sealed") == "mine"


async def test_a_slot_that_cannot_be_saved_at_all_stays_and_its_task_says_where(shop):
    shop.git("update-ref", "refs/treadle/tasks/task", "HEAD")  # No ref can be made beneath this one.
    shop.add(task="echo mine > new")

    async with shop.factory() as factory:
        await factory.run(until_idle=True)

    (kept,) = shop.slots.glob("*/*/repo/new")
    assert shop.states() == {"task": "parked"}
    assert str(kept.parent) in shop.tasks()["task"]["reason"]
