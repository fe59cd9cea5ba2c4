"""Only a tree that passed the gate becomes the tip, and nobody's work is lost on the way."""

import anyio
import pytest

from support.engines import hook
from support.factory import GATE, Shop
from support.factory_agent import work
from treadle import Engine, SetupError, on
from treadle.testing import Call
from treadle_plugins import Factory, Gate, GateRun, TaskMerge
from treadle_plugins.factory.landing.checkout import Checkout
from treadle_plugins.factory.repository import Repository
from treadle_plugins.git import GitError


class Together:
    """Holds the first tasks at their review until all are there, and then does `then`."""

    def __init__(self, count, then=lambda: None):
        self.count, self.then, self.all_here = count, then, anyio.Event()

    @on(TaskMerge, budget=120)
    async def hold(self, api, e, next):
        self.count -= 1
        if self.count == 0:
            self.then()
            self.all_here.set()
        await self.all_here.wait()
        return await next(e)


def merge_gates(shop):
    return shop.records("batch")


async def line_up(shop, *args, **options):
    """Leaves every task in the merge queue, so that the next run takes them as one batch."""
    merging = shop.repo / ".git/MERGE_HEAD"
    merging.write_text(shop.git("rev-parse", "HEAD"))
    tasks = await shop.drain(*args, **options)
    assert all("A merge is under way" in task["reason"] for task in tasks.values())
    merging.unlink()


async def test_of_two_tasks_that_pass_alone_and_break_together_one_lands_and_one_is_sent_back(tmp_path):
    shop = Shop(tmp_path, {"lib.sh": "f() { :; }\n", "use_a.sh": "f\n"})
    shop.add(rename="sed -i s/f/g/ lib.sh use_a.sh", call="echo f > use_b.sh")
    check = ". ./lib.sh; for file in use_*; do . ./$file || exit 1; done"

    def script(prompt):
        yield Call("Bash", command="sed -i s/f/g/ *.sh" if "did not land" in prompt else prompt)

    tasks = await shop.drain(script, Together(2), gate=Gate(commands=[check]))

    first, second = shop.landed()
    assert (tasks[first]["attempts"], tasks[second]["attempts"]) == (1, 2)
    assert "f: not found" in shop.prompts(second)[1]
    assert (shop.repo / "use_b.sh").read_text() == "g\n"
    failed = {
        shop.git("rev-parse", f"{r['commit']}^{{tree}}") for r in merge_gates(shop) if r["result"] == "fail"
    }
    assert failed
    assert failed.isdisjoint(shop.git("log", "-g", "--format=%T", "main").split())


async def test_a_failing_batch_is_split_and_only_the_culprit_goes_back(shop):
    shop.add(**{name: f"touch {name}" for name in "abcde"})
    await line_up(shop, slots=5)
    shop.commit({"rule": ""})

    await shop.drain(gate=Gate(commands=["! test -e c -a -e rule"]), attempts=1)

    assert sorted(shop.landed()) == [*"abde"]
    assert shop.states()["c"] == "parked"
    assert (sorted(merge_gates(shop)[0]["taskIds"]), merge_gates(shop)[0]["result"]) == ([*"abcde"], "fail")
    trees = [shop.git("rev-parse", f"{r['commit']}^{{tree}}") for r in merge_gates(shop)]
    assert len(trees) <= len(set(trees)) + 2  # Only the culprit's, and the one beneath it, are gated twice.


async def test_a_conflict_goes_back_to_an_agent_and_markers_never_land(shop):
    shop.add(a="echo a >> base.txt", b="echo b >> base.txt")

    def script(prompt):
        if "markers are left in: base.txt" in prompt:
            yield Call("Bash", command="sed -i '/^[<=>]/d' base.txt")
        elif "conflict" not in prompt:
            yield Call("Bash", command=prompt)

    tasks = await shop.drain(script, Together(2))

    first, second = shop.landed()
    assert "conflicts with the target in: base.txt" in shop.prompts(second)[1]
    assert tasks[second]["attempts"] == 3
    assert (shop.repo / "base.txt").read_text() == f"base\n{first}\n{second}\n"


async def test_uncommitted_edits_are_untouched_and_an_overlap_waits_by_name(tmp_path):
    shop = Shop(tmp_path, {"edited": "1\n", "staged": "1\n", "other": "1\n"})
    shop.add(
        overlapping="echo 2 > edited", shadowed="mkdir out && echo theirs > out/f", clear="echo 2 > other"
    )
    mine = {"edited": "mine\n", "staged": "mine\n", "out/f": "mine\n"}
    shop.write(mine)
    shop.git("add", "staged")
    shop.git("config", "core.excludesFile", str(shop.root / "ignore"))
    (shop.root / "ignore").write_text("out\n")

    tasks = await shop.drain(slots=3)

    assert shop.states() == {"overlapping": "merging", "shadowed": "merging", "clear": "merged"}
    assert "changes to edited overlap" in tasks["overlapping"]["reason"]
    assert "changes to out/f overlap" in tasks["shadowed"]["reason"]
    assert {name: (shop.repo / name).read_text() for name in mine} == mine
    assert shop.git("status", "--porcelain") == " M edited\nM  staged"

    shop.git("checkout", "-qb", "experiment")
    with pytest.raises(SetupError, match="work for main in: overlapping, shadowed"):
        await shop.drain()
    shop.git("checkout", "-q", "main")

    shop.git("checkout", "edited")
    await shop.person.cancel("shadowed")
    await shop.drain()
    shop.git("commit", "-qm", "The person's next commit")
    assert shop.git("show", "--name-only", "--format=") == "staged"
    assert shop.git("show", "main:edited", "main:other") == "2\n2"
    assert shop.landed() == ["clear", "overlapping"]


async def test_a_task_that_git_will_not_land_holds_up_no_other(shop):
    shop.add(stuck="echo theirs | tee base.txt z.big", free="touch free # \x1b]0;title\x07")
    shop.commit({".gitattributes": "*.big filter=big\n"})
    await line_up(shop)

    @hook(GateRun)
    async def break_the_filter(api, e, next):  # any sooner, and the loop would refuse to start
        shop.git("config", "filter.big.smudge", "false")
        shop.git("config", "filter.big.required", "true")
        return await next(e)

    tasks = await shop.drain(work, break_the_filter)

    assert sorted(merge_gates(shop)[0]["taskIds"]) == ["free", "stuck"]
    assert shop.states() == {"stuck": "merging", "free": "merged"}
    assert "z.big: smudge filter big failed" in tasks["stuck"]["reason"]
    assert (shop.repo / "base.txt").read_text() == "base\n"
    assert shop.git("log", "-1", "--format=%s") == r"touch free # \x1b]0;title\x07"


async def test_a_commit_made_at_the_last_moment_is_kept_and_the_task_is_gated_on_top_of_it(shop, monkeypatch):
    shop.add(task="touch task")
    land, theirs = Checkout.land, []

    async def race(*args):
        if not theirs:
            theirs.append(shop.commit({"person": ""}))
        await land(*args)

    monkeypatch.setattr(Checkout, "land", race)
    await shop.drain()

    assert shop.git("rev-parse", "main^") == theirs[0]
    assert shop.git("status", "--porcelain") == ""
    # The first candidate was the very tree that the agent's gate had passed.
    assert [r["commit"] for r in merge_gates(shop)] == [shop.git("rev-parse", "main")]


async def test_a_landing_whose_answer_is_lost_is_not_repeated_and_revives_no_dropped_commit(
    shop, monkeypatch
):
    shop.commit({"dropped": ""})
    shop.add(task="touch task")
    land = Checkout.land

    async def lose_the_answer(*args):
        monkeypatch.undo()
        await land(*args)
        shop.git("revert", "--no-edit", "HEAD")
        raise GitError("the connection was reset")

    monkeypatch.setattr(Checkout, "land", lose_the_answer)
    tasks = await shop.drain(work, Together(1, lambda: shop.git("reset", "--hard", "HEAD^")))

    assert (tasks["task"]["state"], tasks["task"]["commit"]) == ("merged", shop.git("rev-parse", "main^"))
    assert shop.files("main^") == {"base.txt", "task"}


async def test_a_target_that_turns_red_is_reported_as_that_and_no_task_is_blamed(shop):
    shop.add(early="touch early", late="touch late")
    breaks = Together(1, lambda: shop.commit({"base.txt": "BROKEN\n"}))

    tasks = await shop.drain(work, breaks, slots=1, attempts=1)

    assert [(task["state"], task["attempts"]) for task in tasks.values()] == [("merging", 1), ("queued", 0)]
    assert all("The target main fails its own gate" in task["reason"] for task in tasks.values())
    with pytest.raises(SetupError, match=r"(?s)fails its own gate.*base.txt:BROKEN.*allow_red"):
        await shop.drain()

    await shop.person.cancel("early")
    await shop.person.cancel("late")
    shop.add(mend="echo mended > base.txt")
    await shop.drain(allow_red=True)
    assert shop.landed() == ["mend"]


async def test_a_remote_that_has_moved_is_merged_with_and_never_forced(tmp_path):
    person = Shop(tmp_path / "person")
    remote = tmp_path / "remote.git"
    person.git("clone", "-q", "--bare", ".", remote)
    shop = Shop(tmp_path / "worker", clone=remote)
    shop.add(task="touch task")

    class Push:
        @on(GateRun)
        async def push(self, api, e, next):
            if e.agent_id is None and (e.slot / "task").exists() and "person" not in person.files():
                person.commit({"person": ""})
                person.git("push", "-q", remote, "main")
            return await next(e)

    await shop.drain(work, Push(), remote="origin", setup=["true"])

    assert shop.git("log", "--format=%s", "main", cwd=remote) == "touch task\nBy a person\nStart"
    assert (shop.repo / "task").exists()


async def test_twenty_tasks_on_eight_slots_need_at_most_eight_merge_gates(shop):
    shop.add(**{f"t{n}": f"touch {n}" for n in range(20)})

    await shop.drain(gate=Gate(commands=[f"sleep 2; {GATE}"], concurrency=8), slots=8)

    assert len(shop.landed()) == 20
    gates = [r for r in shop.records("gate-start") if r["agentId"] is None]
    assert len(gates) - 1 <= 8  # the first is the target's


async def test_the_target_moves_safely_wherever_and_however_a_person_has_it(tmp_path):
    shop = Shop(tmp_path, {"was-file": "1\n", "was-folder/f": "1\n"})
    shop.git("checkout", "-qb", "side")
    shop.git("rm", "-qr", "was-file", "was-folder")
    shop.git("commit", "-qm", "Remove")
    shop.commit({"was-file/f": "2\n", "was-folder": "2\n"})
    old, new, other = shop.git("rev-parse", "main"), shop.git("rev-parse", "side"), tmp_path / "other"

    async with Engine(run_dir=shop.state, cwd=shop.repo, env=shop.env) as engine:
        repo = await Repository.open(engine.api, Factory(target="main"))
        await Checkout(repo).land(old, new)  # checked out nowhere
        assert shop.git("rev-parse", "main") == new

        shop.git("worktree", "add", "-q", other, "main")
        with pytest.raises(GitError, match="but expected"):
            await Checkout(repo).land(old, old)
        await Checkout(repo).land(new, old)
        assert (other / "was-folder/f").read_text() == "1\n"
        assert shop.git("status", "--porcelain", cwd=other) == ""

        (other / "was-folder/mine").touch()
        with pytest.raises(GitError, match="was-folder/mine"):
            await Checkout(repo).land(old, new)

        shop.git("-c", "sequence.editor=echo break >", "rebase", "-qi", "HEAD", cwd=other)
        with pytest.raises(GitError, match="rebase"):
            await Checkout(repo).land(old, new)
    assert shop.git("rev-parse", "main") == old
