"""The entries of a network list, and which hosts and addresses they allow. Nothing here looks a name up."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Address = IPv4Address | IPv6Address
LOCALHOST = (ip_address("127.0.0.1"), ip_address("::1"))
_NAT64 = IPv6Network("64:ff9b::/96")
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_ENTRY = re.compile(r"(?:\[(?P<bracketed>.+)\]|(?P<plain>[^:]+))(?::(?P<port>[0-9]{1,5}))?")
_FORMS = '"example.org", "*.example.com:443", "*", "10.0.0.0/8" or "localhost:5432"'


def host_name(text: str) -> str:
    """One spelling for each host. Raises `ValueError` for what is neither a name nor an address."""
    if (address := as_address(text)) is not None:
        return str(address)
    name = text.encode("idna").decode().lower().removesuffix(".")
    if len(name) > 253 or not _NAME.fullmatch(name):
        raise ValueError(f"{text!r:.300} is not the name of a host")
    return name


def as_address(host: str) -> Address | None:
    # A zone, as in fe80::1%eth0, is free text, and so is not taken.
    with suppress(ValueError):
        if "%" not in host:
            address = ip_address(host)
            return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address
    return None


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        carried = IPv4Address(address.packed[-4:]) if address in _NAT64 else address.sixtofour
        if carried is not None:
            return is_public(carried)
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@dataclass(frozen=True)
class Entry:
    hosts: str | IPv4Network | IPv6Network
    """A name, `*.` and a name, `*`, or a range of addresses."""
    port: int | None

    @classmethod
    def parse(cls, text: str) -> "Entry":
        """Raises `ValueError`, which names the entry."""
        try:
            entry = cls._parse(text.strip())
        except (ValueError, AttributeError):
            raise ValueError(f"network has {text!r}, but an entry looks like {_FORMS}") from None
        if entry.hosts == "localhost" and entry.port is None:
            raise ValueError(f'network has {text!r}, which needs a port, as in "localhost:5432"')
        return entry

    @classmethod
    def _parse(cls, text: str) -> "Entry":
        parts = _ENTRY.fullmatch(text)
        if parts is None:
            return cls._of_addresses(text, None)  # IPv6 needs no brackets when it has no port.
        host, port = parts["bracketed"] or parts["plain"], int(parts["port"]) if parts["port"] else None
        if port is not None and not 0 < port < 1 << 16:
            raise ValueError(port)
        if parts["bracketed"] or re.fullmatch(r"[\d./*]*\d[\d./*]*", host):
            return cls._of_addresses(host, port)
        if host == "*":
            return cls(host, port)
        wildcard = "*." if host.startswith("*.") else ""
        return cls(wildcard + host_name(host.removeprefix(wildcard)), port)

    @classmethod
    def _of_addresses(cls, text: str, port: int | None) -> "Entry":
        return cls("localhost" if as_address(text) in LOCALHOST else ip_network(text), port)

    def lists_address(self, address: Address, port: int) -> bool:
        if self.port not in (None, port):
            return False
        if isinstance(self.hosts, str):
            return self.hosts == "localhost" and address in LOCALHOST
        return address in self.hosts

    def lists_name(self, name: str) -> bool:
        if not isinstance(self.hosts, str) or name == "localhost":
            return self.hosts == name
        return name.endswith(self.hosts[1:]) if self.hosts.startswith("*") else self.hosts == name

    def covers(self, other: "Entry") -> bool:
        if self.port not in (None, other.port):
            return False
        if isinstance(other.hosts, str):
            return self.lists_name(other.hosts)
        ends = (other.hosts.network_address, other.hosts.broadcast_address)
        return not isinstance(self.hosts, str) and all(end in self.hosts for end in ends)


class Destinations:
    """A network list. A host must pass `host_refusal`, and then each of its addresses `address_refusal`."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._entries = [Entry.parse(text) for text in entries]
        self.local_ports = frozenset(e.port for e in self._entries if e.hosts == "localhost" and e.port)
        """The ports of the host's loopback that are listed."""

    def host_refusal(self, host: str, port: int) -> str | None:
        """`host` is spelt as `host_name` gives it."""
        address = LOCALHOST[0] if host == "localhost" else as_address(host)
        if address is not None and self._lists(address, port):
            return None
        entries = [entry for entry in self._entries if entry.port in (None, port)]
        if address is None:
            listed = any(entry.lists_name(host) for entry in entries)
        else:
            listed = is_public(address) and any(entry.hosts == "*" for entry in entries)
        return None if listed else "it is not listed"

    def address_refusal(self, found: str, port: int) -> str | None:
        """Why a listed name may not lead to this address, if it may not."""
        address = as_address(found)
        if address is not None and (is_public(address) or self._lists(address, port)):
            return None
        return f"it resolves to {found}, which is not a public address and is not listed"

    def within(self, other: "Destinations") -> bool:
        return all(any(theirs.covers(ours) for theirs in other._entries) for ours in self._entries)

    def _lists(self, address: Address, port: int) -> bool:
        return any(entry.lists_address(address, port) for entry in self._entries)
