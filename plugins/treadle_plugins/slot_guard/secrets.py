"""What counts as a secret: paths, variables, and commands that name one."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import translate
from pathlib import Path

from treadle import Api, SetupError
from treadle_plugins.slot_guard.paths import home, option_path

IN_HOME = (
    ".ssh",
    ".gnupg",
    ".netrc",
    ".pgpass",
    ".git-credentials",
    ".config/git/credentials",
    ".config/gh",
    ".pypirc",
    ".cargo/credentials.toml",
    ".aws",
    ".azure",
    ".config/gcloud",
    ".kube",
    ".docker/config.json",
    ".claude",
    ".claude.json",
    ".codex",
    ".gemini",
    ".local/share/opencode/auth.json",
    ".config/github-copilot",
)
NAMED_BY = ("CLAUDE_CONFIG_DIR", "GOOGLE_APPLICATION_CREDENTIALS")

SECRET_VARIABLES = (
    *(f"*{end}" for end in ("APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIALS")),
    *(f"{start}{word}" for word in ("KEY", "PAT") for start in ("", "*_")),
    "*_API_KEY_*",
    "*_TOKEN_*",
    "*_SECRET_*",
    "AWS_ACCESS_KEY_ID",
    "ANTHROPIC_CUSTOM_HEADERS",
    "SSH_AUTH_SOCK",
)
_SECRET_VARIABLE = re.compile("|".join(map(translate, SECRET_VARIABLES)), re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*(:[^/@\s]+@)")
SHORTEST = 8  # masking a value such as "1" or "true" would wreck the log


def secret_paths(api: Api, option: Sequence[str | Path]) -> list[Path]:
    """The defaults and the `secrets` option, where `!path` takes a default away."""
    paths = [folder / name for folder in {home(api), Path.home()} for name in IN_HOME]
    paths += (option_path(api, value) for name in NAMED_BY if (value := api.env.get(name)))
    for entry in map(str, option):
        path = option_path(api, entry.removeprefix("!"))
        if not entry.strip() or "*" in entry:
            raise SetupError(
                f"slot-guard: each of the secrets is a file or a folder, and {entry!r} is neither"
            )
        if not entry.startswith("!"):
            paths.append(path)
        elif path in paths:
            paths = [other for other in paths if other != path]
        else:
            raise SetupError(f"slot-guard: secrets has {entry!r}, but {path} is not among the secrets")
    return paths


def redact_secrets(api: Api, extra: Mapping[str, str] | None = None) -> None:
    for name, value in (*api.env.all().items(), *(extra or {}).items()):
        if _SECRET_VARIABLE.match(name):
            # Each line too: a shell joins them, Read numbers them, and a gate keeps only the last.
            for part in (value, *map(str.strip, value.splitlines())):
                if len(part) >= SHORTEST:
                    api.redact(part)
        elif url := _URL_PASSWORD.search(value):
            api.redact(url[1])


def secret_named(command: str, secrets: Iterable[Path], *, home: Path, cwd: Path | None) -> Path | None:
    """The secret that `command` spells out, in full or from `home` or `cwd`. A shell can disguise a name."""
    text = re.sub(r"""["'\\]""", "", command)
    text = re.sub(r"\$HOME\b|\$\{HOME\}|(?<![\w/])~(?=/)", lambda _: str(home), text)
    text = re.sub(r"/(?:\.?/)+", "/", text)
    for secret in secrets:
        for name in (str(secret), os.path.relpath(secret, cwd)) if cwd else (str(secret),):
            start = r"(?<![\w.-])" if name.startswith("/") else r"(?<![\w./-])(?:\./)?"
            if name in text and re.search(rf"{start}{re.escape(name)}(?![\w.-])", text):
                return secret
    return None
