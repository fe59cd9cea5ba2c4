"""Telling the secret values in a file or a variable from the ordinary ones."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from urllib.parse import quote, unquote

SHORTEST = 8
"""A shorter value turns up by chance."""
KEY_STORES = (".der", ".gpg", ".jks", ".key", ".keystore", ".p12", ".pfx")

_SECRET_WORD = re.compile(
    r".*(apikey|token|secret|password|passwd|passphrase|credential)s?|auth|authorization|pass|pat|pw|pwd|salt"
)
_SECRET_KEYS = {"access", "api", "encryption", "license", "master", "private", "signing"}
_PUBLIC_WORDS = {"public", "publishable"}
# A name that ends in one of these says something about a secret, as `TOKEN_TTL` does.
_DESCRIBING_WORDS = {
    *("algorithm", "backend", "commit", "dir", "domain", "email", "file", "header", "host", "integrity"),
    *("length", "method", "mode", "model", "name", "path", "port", "prefix", "provider", "revision", "sha"),
    *("enabled", "sock", "timeout", "ttl", "type", "user", "username", "version"),
}
_ORDINARY = re.compile(
    r"localhost|postgres(ql)?|password|secret|development|production|disabled|required|undefined|example"
    r"|change[-_ ]?(me|this|it)|your[-_ ].*|x+|\*+|<.*>|\$\{.*\}|\$\(.*\)|(?-i:\$[A-Z_]+)"
    r"|\d+(\.\d+)+(:\d+)?|localhost:\d+",
    re.IGNORECASE,
)
_PATH = re.compile(r"(~|\.{1,2})/\S*|/[a-z][a-z0-9._-]*(/\S*)?")
_URL_LOGIN = re.compile(r"://(?P<user>[^/:@\s]*):(?P<password>[^/\s]+)@")
_URL_PARAMETER = re.compile(r"[?&;]([\w.-]+)=([^&;#\s]+)")
_TOKEN = re.compile(r"[A-Za-z0-9+/_-]{20,}")
_COMMIT_ID = re.compile(r"[0-9a-f]{40}")

_QUOTED = r""""(?:\\.|[^"\\])*+"|'[^']*+'"""
# These look ahead, so that one setting cannot hide the next on its line.
_SETTINGS = (
    rf"(?<![\w.-])([\w.-]++)(?=[\"']?\]?[ \t]*(?:=>|[=:,])[ \t]*({_QUOTED}))",
    r"(?<![\w.-])([\w.-]++)(?=[ \t]*[=:][ \t]*+(?![\"']|//)([^\r\n]{1,4000}))",
    r"<([\w.-]++)>([^<\r\n]++)<",
    r"(?:^|\s)(password)[ \t]+(\S+)[ \t\r]*$",
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.*?)-----END", re.DOTALL)


def in_setting(name: str, value: str) -> Iterator[str]:
    """The secret parts of a value, each within one line, since a copy may have other line ends."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)] or [""]
    if _PUBLIC_WORDS.intersection(words):
        return
    for line in map(str.strip, value.splitlines()):
        if len(line) < SHORTEST or line.startswith("-----") or _ORDINARY.fullmatch(line):
            continue
        if "://" in line:
            yield from _in_url(line)
        elif words[-1] not in _DESCRIBING_WORDS and not _PATH.fullmatch(line):
            if _names_a_secret(words, line):
                yield line
            yield from filter(_looks_random, _TOKEN.findall(line))


def in_declared(name: str, value: str) -> Iterator[str]:
    """The secret parts of a value that the operator calls a secret. Of an address, that is its login."""
    yield from in_setting(name, value)
    for line in map(str.strip, value.splitlines()):
        if len(line) >= SHORTEST and not ("://" in line or line.startswith("-----") or _PATH.fullmatch(line)):
            yield from (line, quote(line, safe="", errors="surrogateescape"))


def in_file(path: PurePath, content: bytes) -> Iterator[tuple[str, str]]:
    """The name and the value of each secret, in any format that sets names to values."""
    text = content.decode("utf-8-sig", errors="surrogateescape")
    if "\0" in text or (path.suffix in KEY_STORES and re.search("[\udc80-\udcff]", text)):
        if path.suffix in KEY_STORES and len(content) >= 2 * SHORTEST:
            yield path.name, text
        return
    for key in _PRIVATE_KEY.findall(text):
        yield from ((path.name, line) for line in re.split(r"\s|\\[nr]", key) if len(line) >= 20)
    settings = [found for pattern in _SETTINGS for found in re.findall(pattern, text, re.MULTILINE)]
    for name, written in settings:
        for value in _readings(written):
            yield from ((name, secret) for secret in in_setting(name, value))
    # Such a line is a token in a file of its own, or an address in a list.
    for line in text.splitlines():
        if re.fullmatch(r"[^\s=:]+=*|\w+://\S+", line.strip()) and (not settings or "://" in line):
            yield from ((path.name, secret) for secret in in_setting(str(path), line))


def _readings(written: str) -> set[str]:
    """A value as it is written, and as a program gets it."""
    if written[0] not in "\"'":
        return {re.sub(r"\s+#.*", "", written)}
    readings = {written[1:-1]}
    with suppress(ValueError):
        readings.add(json.loads(written).encode().decode())  # Half of a surrogate pair is in no file.
    return readings


def _names_a_secret(words: list[str], value: str) -> bool:
    if value.isdigit() and {"token", "tokens"}.intersection(words) and len(value) < 2 * SHORTEST:
        return False  # It counts a model's tokens.
    if any(map(_SECRET_WORD.fullmatch, words)):
        return True
    # `SORT_KEY=created_at` is no secret.
    is_words = re.fullmatch(r"[A-Za-z_.: -]+", value) is not None
    return bool({"key", "keys"}.intersection(words) and (_SECRET_KEYS.intersection(words) or not is_words))


def _in_url(url: str) -> Iterator[str]:
    if (login := _URL_LOGIN.search(url)) and not _ORDINARY.fullmatch(login["password"]):
        if len(login["password"]) >= SHORTEST:
            yield from (login["password"], unquote(login["password"]))
        elif login["password"] != login["user"]:
            yield login[0].removeprefix("://")
    for name, value in _URL_PARAMETER.findall(url):
        yield from in_setting(name, value)
    # The token of a webhook is in its path, and that of a DSN is its user.
    parts = re.sub(r"(://(?:[^/@]*@)?)[^/]*", r"\1", url).replace("/", " ")
    yield from filter(_looks_random, _TOKEN.findall(parts))


def _looks_random(token: str) -> bool:
    """Whether some long stretch of it keeps changing between digits, small letters and capitals."""
    if _COMMIT_ID.fullmatch(token):
        return False
    stretches = re.findall(r"[A-Za-z0-9+/]{16,}", token)
    return any(len(re.findall(r"\d[A-Za-z]|[a-z][A-Z]{2}", stretch)) >= 3 for stretch in stretches)
