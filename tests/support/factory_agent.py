"""A model for the factory's tests. A task's first line is the shell command that does it."""

from treadle.testing import Call, Hang, Say


def work(prompt):
    command = prompt.partition("\n")[0]
    yield Call("Bash", command=command)
    if command.endswith("# hang") and "work so far" not in prompt:
        yield Hang()
    yield Say("Done.")
