"""A model for the board's tests. A task's first line is the shell command that does it, with any cue."""

from treadle import Usage
from treadle.testing import Call, Say


def work(prompt):
    command = prompt.partition("\n")[0]
    yield Usage(input_tokens=10, cost=0.25)
    if command.endswith("# ask") and "The answer: " not in prompt:
        yield Call("ask_user", question="Which colour?")
        yield Say("I have asked.")
        return
    if command.endswith("# ask twice") and prompt.count("The answer: ") < 2:
        yield Call("ask_user", question="Drop the table?" if "The answer: " in prompt else "Add an index?")
        yield Say("I have asked.")
        return
    if command.endswith("# echo"):
        yield Call("Write", file_path="../outside", content="")
    result = yield Call("Bash", command=command)
    later = yield Say(command if command.endswith("# echo") else "Done.")
    if command.endswith("# listen"):
        yield Call("Write", file_path="heard", content=f"{result}\n{later}")
