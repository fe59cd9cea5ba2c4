"""The commits that land: the operator's command on their messages, and their signatures.

Both run in the checkout and outside the sandbox, where no file is the version of a task that is landing.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from treadle import TreadleError, printable
from treadle_plugins.factory.landing import message
from treadle_plugins.factory.options import Options
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.tasks.happenings import MessageRefused
from treadle_plugins.factory.tasks.model import Task
from treadle_plugins.git import GitError, remember

COMMAND_TIMEOUT = 120
_DID_NOT_RUN = 126
"""From this exit code on, the shell could not start the command or a signal ended it."""


class _Refused(Exception):
    """The command said no, in these words."""


@dataclass
class Committer:
    """Owns the messages and signatures made so far, so a landing that is tried again asks for neither."""

    repo: Repository
    options: Options
    _accepted: dict[str, str] = field(default_factory=dict)
    _signed: dict[tuple[str, str, str], str] = field(default_factory=dict)

    async def message(self, task: Task) -> str | MessageRefused:
        """Raises `TreadleError` if the command could not run."""
        assert task.work
        commits = await self._messages_of(task)
        draft = self._draft(task, commits, with_text=True)
        if self.options.message_command is None:
            return draft
        if draft not in self._accepted:
            try:
                remember(self._accepted, draft, await self._edited(task, draft, commits))
            except _Refused as refusal:
                words = f"{refusal}\nThe message was:\n{draft[:2000]}"
                return MessageRefused(task.work, words, is_certain=await self._accepts_target(task))
        return self._accepted[draft]

    async def signed(self, commit: str, parent: str) -> str:
        """A signed commit on `parent`, with the tree and the message of `commit`."""
        tree, text = await self.repo.tree(commit), await self.repo.message_of(commit)
        if (key := (tree, parent, text)) not in self._signed:
            try:
                signed = await self.repo.git("commit-tree", "-S", "-p", parent, tree, stdin=f"{text}\n")
            except GitError as error:
                raise GitError(f"its commit could not be signed. {error}") from None
            remember(self._signed, key, signed)
        return self._signed[key]

    def _draft(self, task: Task, commits: dict[str, str], *, with_text: bool) -> str:
        task = replace(task, text=self.repo.secrets.mask(task.text))
        return message.compose(task, commits, with_text=with_text)

    async def _edited(self, task: Task, draft: str, commits: dict[str, str]) -> str:
        try:
            edited = await self._run_command(draft)
        except _Refused:
            # The task's text may be the cause, and no agent can change that.
            if (alone := self._draft(task, commits, with_text=False)) == draft:
                raise
            edited = await self._run_command(alone)
        return message.restore(task, edited)

    async def _accepts_target(self, task: Task) -> bool:
        """A command that refuses the target's own message too may simply be broken."""
        assert task.base
        try:
            await self._run_command(await self.repo.message_of(task.base))
        except _Refused:
            return False
        return True

    async def _run_command(self, text: str) -> str:
        command, git = self.options.message_command, self.repo.git
        with TemporaryDirectory(prefix="treadle-message-", dir=self.repo.git_dir) as folder:
            file = Path(folder, "COMMIT_EDITMSG")
            file.write_bytes(f"{text}\n".encode(errors="surrogateescape"))
            argv = ["sh", "-c", f'exec 2>&1; {str(command).strip()} "$@"', "message_command", str(file)]
            env = {"GIT_EDITOR": ":"}  # This is how git tells a hook that nobody will edit the message.
            done = await git.api.process.run(argv, cwd=git.cwd, env=env, timeout=COMMAND_TIMEOUT)
            words = printable(done.stdout + done.stderr).strip()[-4000:]
            if done.timed_out or not 0 <= done.exit_code < _DID_NOT_RUN:
                how = "timed out" if done.timed_out else f"could not run (exit code {done.exit_code})"
                raise TreadleError(f"message_command {how}. {words}")
            if done.exit_code:
                raise _Refused(words or f"It ended with exit code {done.exit_code}.")
            if not (edited := file.read_bytes().decode(errors="replace").strip()):
                raise _Refused("It left the message empty.")
        return edited

    async def _messages_of(self, task: Task) -> dict[str, str]:
        assert task.base
        assert task.work
        line = await self.repo.objects.line(task.base, task.work)
        if line and all(one.message for one in line):
            return {one.id: (one.message or b"").decode(errors="backslashreplace") for one in line}
        flags = ("-z", "--no-show-signature", "--first-parent", "--no-merges", "--reverse", "--format=%H %B")
        log = await self.repo.git.output("log", *flags, "--encoding=UTF-8", f"{task.base}..{task.work}", "--")
        entries = log.decode(errors="backslashreplace").split("\0")[:-1]
        return dict(entry.partition(" ")[::2] for entry in entries)
