"""The demo's model: a script for each task. The tools, the sandbox, the gate and git are real."""

from treadle.testing import Call, Say


def work(prompt):
    for words, script in {"mean": mean, "median": median, "Greet": greet, "licence": licence}.items():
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
    else:
        name = prompt.partition("The answer: ")[2].partition("\n")[0]
        yield Call("Write", file_path="LICENCE", content=f"{name}\n")
    yield Say("That is all I can do.")
