"""The `gate` case, inside the container that treadle.toml names."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from treadle import Api, ContainerSpec, Next, SessionStart, load_plugin, on
from treadle.testing import Call
from treadle_plugins import Container, Gate
from treadle_probes.probe import Finding, Records, Skip, Trial
from treadle_probes.workspace import WorkspaceProbe
from treadle_probes.workspace.cases import GateCase

WHERE = "readlink /proc/self/ns/mnt"
"""Prints the same throughout one container, and something else anywhere outside it."""


class ContainedCase(GateCase):
    """The agent and the gate also say where they run."""

    def prompt(self) -> str:
        return super().prompt().replace("\n", f"\n0. Bash: {WHERE}\n", 1)

    def plugins(self) -> Sequence[object]:
        return [
            replace(one, commands=[f"{WHERE}; {command}" for command in one.commands])
            if isinstance(one, Gate)
            else one
            for one in super().plugins()
        ]

    def script(self) -> Generator[Any, str, None]:
        yield Call("Bash", command=WHERE)
        yield from super().script()

    def verdict(self, records: Records) -> Iterator[Finding]:
        container = records.of("container")[0]["namespace"]
        for who, said in {
            "the agent's shell": [
                r["text"] for r in records.calls("Bash") if r["input"].get("command") == WHERE
            ],
            "the gate": [r["output"] for r in records.of("gate-end")],
        }.items():
            places = {text.partition("\n")[0] for text in said}
            evidence = f"in {', '.join(sorted(places)) or 'nothing'}; the container is {container}"
            yield Finding(f"{who} ran in the container", places == {container}, evidence)
        yield from super().verdict(records)


class ContainerProbe:
    def prepare(self, trial: Trial) -> Sequence[object]:
        if "container" not in trial.config.plugins:
            raise Skip("no container is named: add [plugins.container] to treadle.toml")
        given = load_plugin("container", trial.config.plugins["container"])
        assert isinstance(given, Container)
        mounts = {trial.config.cwd / Path(host).expanduser(): Path(to) for host, to in given.mounts.items()}
        inside = ContainerSpec(name=given.name, mounts=mounts).mounted(trial.run / "slot")
        if inside is None:
            hint = next(iter(mounts), Path("MOUNT")) / "probes"
            raise Skip(f"the container does not mount the run folder, {trial.run}: try --out {hint}")
        # A script needs no login, so it is kept away from the one that `config_dir` may hold.
        self._container = replace(
            given, mounts=dict(mounts.items()), config_dir=given.config_dir if trial.live else None
        )
        workspace = WorkspaceProbe()
        workspace.prepare(replace(trial, case="gate"))
        workspace.case = self._case = ContainedCase(trial.scale, trial.run, seen_as=inside)
        return [*self._case.plugins(), self._container, workspace]

    def script(self, prompt: str) -> Generator[Any, str, None]:
        return self._case.script()

    def verdict(self, records: Records) -> Iterable[Finding]:
        return self._case.verdict(records)

    @on("session.start")
    async def locate(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        """Ask the container itself, past the plugin that is on trial."""
        name = self._container.name
        done = await api.process.run(
            [self._container.runtime, "exec", "--", name, *WHERE.split()], timeout=60
        )
        api.observe(
            "container", name=name, namespace=done.stdout.strip() or f"unknown ({done.stderr.strip()})"
        )
        await next(e)
