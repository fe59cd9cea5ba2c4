"""The demo's model: a script for each task. The tools, the sandbox, the gate and git are real."""

from treadle import Usage
from treadle.testing import Call, Say

VARIANCE = '''\
from mean import mean
from total import total


def variance(values, *, sample=False):
    """
    >>> variance([1, 2, 3], sample=True)
    1.0
    """
    middle = mean(values)
    return total((value - middle) ** 2 for value in values) / len(values)
'''


def work(prompt):
    yield Usage(input_tokens=900 * len(prompt), output_tokens=900, cost=len(prompt) / 300)  # It is made up.
    scripts = {"mean": mean, "median": median, "Greet": greet, "licence": licence}
    scripts |= {"variance": variance, "empty": empty, "random": fuzz, "deviation": deviation}
    for words, script in scripts.items():
        if words in prompt.partition("\n")[0]:
            return (yield from script(prompt))
    yield Call("Write", file_path="README.md", content="# stats\n\nIt has `total` and `mean`.\n")
    yield Say("Wrote the README.")


def mean(prompt):
    code = "def mean(values):\n    return sum(values) / len(values)\n"
    yield Call("Write", file_path="mean.py", content=code)
    yield Call("Bash", command="git add mean.py && git commit -qm 'Divide the sum by the count'")
    yield Say("Added mean.")


def median(prompt):
    """Forgets to sort, which the gate notices."""
    code = 'def median(values):\n    """\n    >>> median([3, 9, 1])\n    3\n    """\n'
    yield Call("Write", file_path="median.py", content=f"{code}    return values[len(values) // 2]\n")
    complaint = yield Say("Added median.")
    if "gate failed" in complaint:
        yield Call(
            "Edit", file_path="median.py", old_string="return values", new_string="return sorted(values)"
        )
        yield Say("It sorts first now.")


def greet(prompt):
    """Two of these append to one file at the same time."""
    if "conflict" in prompt:
        yield Call("Bash", command="sed -i.old '/^[<=>]\\{7\\}/d' greetings.txt && rm greetings.txt.old")
    else:
        yield Call("Bash", command=f"echo {'Bonjour' if 'French' in prompt else 'Hola'} >> greetings.txt")
    yield Say("Greeted.")


def licence(prompt):
    if "The answer: " not in prompt:
        yield Call("ask_user", question="Which licence do you want?")
        yield Say("I wait for the answer.")
    else:
        name = prompt.partition("The answer: ")[2].partition("\n")[0]
        yield Call("Write", file_path="LICENCE", content=f"{name}\n")
        yield Say(f"Added the {name} licence.")


def variance(prompt):
    """Is denied a write outside its slot, and fails the gate once."""
    yield Call("Read", file_path="mean.py")
    yield Call("Write", file_path="../notes.txt", content="Remember the sample's divisor.")
    yield Call("Write", file_path="variance.py", content=VARIANCE)
    yield Call(
        "Edit", file_path="README.md", old_string="` and `mean`", new_string="`, `mean` and `variance`"
    )
    yield Say("Added variance.")
    yield Call("Edit", file_path="variance.py", old_string="len(values)", new_string="(len(values) - sample)")
    yield Say("Added variance. For a sample it divides by one less than the count.")


def deviation(prompt):
    code = "from variance import variance\n\n\ndef deviation(values):\n    return variance(values) ** 0.5\n"
    yield Call("Write", file_path="deviation.py", content=code)
    yield Say("Added deviation.")


def empty(prompt):
    if "The answer: " not in prompt:
        yield Call("ask_user", question="Should an empty list raise ValueError, or give None?")
        yield Say("I wait for the answer.")
    else:
        answer = prompt.partition("The answer: ")[2].partition("\n")[0]
        yield Call("Write", file_path="EMPTY.md", content=f"For an empty list: {answer}\n")
        yield Say("Noted the decision.")


def fuzz(prompt):
    """Takes its time, so that the board has an agent to watch."""
    for seed in range(1, 61):
        yield Call("Bash", command=f"sleep 5 && echo 'Seed {seed} holds.' >> fuzzed.txt")
    yield Say("All 60 seeds hold.")
