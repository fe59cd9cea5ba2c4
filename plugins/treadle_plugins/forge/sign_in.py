"""Signing in git's fetches and pushes, with the token in no argument and no file."""

from collections.abc import Mapping

_VARIABLE = "TREADLE_FORGE_TOKEN"
_HELPER = f'!f() {{ echo username=x-access-token; printf "password=%s\\n" "${_VARIABLE}"; }}; f'


def git_variables(origin: str, token: str, env: Mapping[str, str]) -> dict[str, str]:
    """What to add to `env`. Git and Git LFS then give the token to that one host, when it asks for it."""
    count = env.get("GIT_CONFIG_COUNT", "")
    first = int(count) if count.isdecimal() else 0
    added = {_VARIABLE: token, "GIT_CONFIG_COUNT": str(first + 2)}
    # The empty value switches the user's own helpers off for this host, as they would store the token.
    for number, helper in enumerate(("", _HELPER), first):
        added[f"GIT_CONFIG_KEY_{number}"] = f"credential.{origin}.helper"
        added[f"GIT_CONFIG_VALUE_{number}"] = helper
    return added
