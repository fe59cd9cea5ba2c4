"""The functions that judge hosts and addresses. Nothing here connects, or looks a name up."""

import re

import pytest

from treadle import Sandbox
from treadle._events.destinations import Destinations, host_name

NOT_PUBLIC = """
127.0.0.1 127.8.8.8 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 255.255.255.255
:: ::1 fe80::1 fe80::1%lo fd00::1 fec0::1 ff02::1 ::ffff:10.1.2.3 ::127.0.0.1 64:ff9b::a01:203 2002:a01:203::
""".split()  # noqa: SIM905


@pytest.mark.parametrize(
    ("entry", "host", "port", "allowed"),
    [
        ("example.org", "example.org", 22, True),
        (" Example.ORG. ", "EXAMPLE.org.", 443, True),
        ("bücher.example", "xn--bcher-kva.example", 443, True),
        ("example.org", "www.example.org", 443, False),
        ("example.org", "example.org.example.net", 443, False),
        ("*.example.com:443", "a.b.example.com", 443, True),
        ("*.example.com:443", "a.example.com", 80, False),
        ("*.example.com", "example.com", 443, False),
        ("*.example.com", "badexample.com", 443, False),
        ("*", "example.org", 1, True),
        ("*:443", "example.org", 80, False),
        ("*", "11.0.0.1", 80, True),
        ("*", "localhost", 80, False),
        ("*", "10.0.0.1", 80, False),
        ("example.org", "11.0.0.1", 80, False),
        ("localhost:5432", "127.0.0.1", 5432, True),
        ("127.0.0.1:5432", "localhost", 5432, True),
        ("localhost:5432", "::1", 5432, True),
        ("localhost:5432", "localhost", 5433, False),
        ("10.0.0.0/8:443", "10.9.9.9", 443, True),
        ("10.0.0.0/8", "example.org", 443, False),
        ("fd00::/8", "fd00::1", 443, True),
        ("[fd00::1]:443", "fd00::1", 80, False),
    ],
)
def test_an_entry_allows_what_it_names(entry, host, port, allowed):
    assert (Destinations([entry]).host_refusal(host_name(host), port) is None) == allowed


@pytest.mark.parametrize("address", NOT_PUBLIC)
def test_a_listed_name_may_not_lead_to_an_address_that_is_not_public(address):
    assert address in Destinations(["*", "example.org"]).address_refusal(address, 443)


@pytest.mark.parametrize("address", ["11.0.0.1", "2600::1", "::ffff:11.0.0.1", "64:ff9b::b00:1", "10.1.2.3"])
def test_a_listed_name_may_lead_to_a_public_or_listed_address(address):
    assert Destinations(["example.org", "10.0.0.0/8:443"]).address_refusal(address, 443) is None


@pytest.mark.parametrize(
    "entry",
    [
        *("", "https://example.org", "example.org/simple", "a b", "ex*.org", "*.", "example.org:", 443),
        *("example.org:0", "example.org:65536", "10.0.0.256", "10.0.*", "localhost", "127.0.0.1"),
    ],
)
def test_a_bad_entry_is_named(entry):
    with pytest.raises(ValueError, match=re.escape(f"network has {entry!r}")):
        Sandbox(network=[entry])


@pytest.mark.parametrize(
    ("inner", "outer", "within"),
    [
        (None, None, True),
        ([], None, True),
        (None, ["*"], False),
        (["a.example.com:443", "*.b.example.com"], ["*.example.com"], True),
        (["*"], ["*.example.com"], False),
        (["example.org"], ["example.org:443"], False),
        (["localhost:80"], ["*"], False),
        (["10.0.0.1"], ["*"], False),
        (["10.0.0.0/16"], ["10.0.0.0/8"], True),
        (["10.0.0.0/8"], ["10.0.0.0/16"], False),
    ],
)
def test_a_list_is_within_another_only_if_it_adds_nothing(inner, outer, within):
    assert Sandbox(network=inner).within(Sandbox(network=outer)) == within


def test_an_empty_list_stands_over_a_wider_one():
    assert Sandbox(network=[]).over(Sandbox(network=["*"])).network == ()
