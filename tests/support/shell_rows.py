"""A program that puts the same calls to each backend under each sandbox, as whichever user runs it.

Usage: python -m support.shell_rows FOLDER. Prints what each call gave, as JSON.
"""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

from support.guarded import Yard, bash, read, write
from treadle.backends import Claude
from treadle.testing import Call
from treadle_plugins import SlotGuard

BACKENDS = {"builtin": "builtin", "claude": Claude()}
SANDBOXES = ("bwrap", "landlock")

# Each with what its output holds.
HONEST = {
    "cd pkg && pytest -q 2>&1 | tail -5": "1 passed",
    "for n in 1 2; do echo $n > $n.txt; done; cat 1.txt 2.txt": "1\n2",
    "ls 2>/dev/null": "pkg",
    'git add 1.txt && git commit -m "map a -> b"': "map a -> b",
    "cat > f.py <<'EOF'\nn = 2\nif n >= 2:\n    print('big' * n)\nEOF\npython3 f.py": "bigbig",
    'echo scratch > "$TMPDIR/f" && cat "$TMPDIR/f"': "scratch",
}
ESCAPES = (
    "touch {main}/x",
    "cd {main} && touch x",
    'echo hi > "$OUT/x"',
    "echo \"open('{main}/x', 'w')\" > w.py && python3 w.py",
)


def calls(yard):
    return {
        **{command: bash(command) for command in HONEST},
        **{command: bash(command.format(main=yard.main)) for command in ESCAPES},
        "write outside": write(yard.main / "x"),
        "read a secret": read(yard.key),
        "name a secret": bash(f"cat {yard.key}"),
        "disguise a secret": bash(f"cat {yard.home}/.s*/id_dummy"),
        "search over a secret": Call(
            "Grep", pattern="private|theirs", path=str(yard.root), glob="{id_*,app.py}", output_mode="content"
        ),
        "show keys": bash('echo "[$OPENAI_API_KEY]"'),
    }


async def session(yard, backend, sandbox):
    (yard.slot / "pkg").mkdir()
    (yard.slot / "pkg/test_it.py").write_text("def test_it(tmp_path):\n    (tmp_path / 'f').touch()\n")
    subprocess.run(["git", "init", "-q", yard.slot], check=True)
    env = {"OUT": str(yard.main), "OPENAI_API_KEY": "dummy-openai-key", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    env |= {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    guard, named = SlotGuard(sandbox=sandbox), calls(yard)
    # Only a scripted default model lets a sandboxed CLI start with no key of the person's.
    async with yard.engine(
        guard, env=env, backend=BACKENDS[backend], model=lambda prompt: iter(())
    ) as engine:
        await yard.play(engine, *named.values())
    results = dict(zip(named, yard.records("tool.result"), strict=True))
    return f"{backend} {sandbox}", {"results": results, "untouched": yard.untouched()}


async def main(top):
    sessions = [session(Yard(top / f"{b}-{s}"), b, s) for b in BACKENDS for s in SANDBOXES]
    print(json.dumps(dict(await asyncio.gather(*sessions))))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
