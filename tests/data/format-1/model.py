"""The model while recording. A task's first line is a shell command, and its comment says what follows."""

from treadle import Usage
from treadle.testing import Call, Hang, Say


def work(prompt):
    command = prompt.partition("\n")[0]
    then = command.partition(" # ")[2]
    yield Usage(input_tokens=100, output_tokens=10, cost=0.125)
    yield Call("Bash", command=command)
    if then == "ask":
        yield Call("ask_user", question="Which colour should it be?")
    elif then == "file":
        yield Call("file_task", text="touch follow-up")
    elif then == "stall" or (then == "stall when resumed" and "work so far" in prompt):
        yield Hang()
    yield Say("Done.")
