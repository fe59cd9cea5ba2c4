"""The proxy that the engine's own variables name, for connections that leave the machine."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes, urlsplit

from treadle._errors import SetupError
from treadle._events.destinations import as_address


@dataclass(frozen=True)
class Upstream:
    host: str
    port: int
    login: list[tuple[bytes, bytes]] = field(repr=False)
    """The header that signs in, if its URL has a user."""


def configured(env: Mapping[str, str], scheme: str) -> Upstream | None:
    """Raises `SetupError` for a proxy that cannot be used."""
    name = _first_set(env, f"{scheme}_proxy", "all_proxy")
    if name is None:
        return None
    try:
        url = urlsplit(env[name] if "://" in env[name] else f"http://{env[name]}")
        host, port = url.hostname if url.scheme == "http" else None, url.port or 80
    except ValueError:
        host = None
    if not host:  # The value is not shown, since it may hold a password.
        raise SetupError(f"under a network list, {name} must name a proxy as http://HOST:PORT")
    user = unquote_to_bytes(f"{url.username}:{url.password or ''}")
    return Upstream(
        host, port, [(b"Proxy-Authorization", b"Basic " + b64encode(user))] if url.username else []
    )


def upstream_for(env: Mapping[str, str], scheme: str, host: str, port: int) -> Upstream | None:
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    address = as_address(host)
    if host == "localhost" or (address is not None and address.is_loopback):
        return None
    exempt = env.get(_first_set(env, "no_proxy") or "", "")
    return None if proxy_bypass_environment(f"{host}:{port}", {"no": exempt}) else configured(env, scheme)


def _first_set(env: Mapping[str, str], *names: str) -> str | None:
    return next((spelt for name in names for spelt in (name, name.upper()) if env.get(spelt)), None)
