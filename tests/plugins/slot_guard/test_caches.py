"""What a slot gets of its person's downloads and settings. tests/plugins/setup has the real toolchains."""

import pytest

from treadle_plugins.slot_guard.caches import Caches


@pytest.fixture
def caches(yard):
    for name in ("chromium-1", ".links", "__dirlock"):
        (yard.home / ".cache/ms-playwright" / name).mkdir(parents=True)
    return Caches.under(yard.root / "cache", yard.home, {"PATH": str(yard.home)})


def test_browsers_are_lent_but_not_playwrights_own_records(caches):
    caches.prepare()
    assert [path.name for path in (caches.root / "xdg/ms-playwright").iterdir()] == ["chromium-1"]


def test_a_browser_that_is_installed_later_is_lent_too(yard, caches):
    caches.prepare()
    (yard.home / ".cache/ms-playwright/firefox-1").mkdir()
    caches.prepare()
    assert (caches.root / "xdg/ms-playwright/firefox-1").is_dir()


@pytest.mark.parametrize("swapped", ["xdg", "xdg/ms-playwright"])
def test_a_link_in_the_cache_leads_no_write_out_of_it(yard, caches, swapped):
    (caches.root / swapped).parent.mkdir(parents=True)
    (caches.root / swapped).symlink_to(yard.other)
    caches.prepare()
    assert not [*yard.other.iterdir()]


def test_an_npm_project_gets_no_setting_that_npm_warns_of(yard):
    (yard.home / "pnpm").touch(0o755)
    caches = Caches.under(yard.root, yard.home, {"PATH": str(yard.home)})
    assert "npm_config_store_dir" in caches.env_in(yard.slot)
    (yard.slot / "package-lock.json").touch()
    assert caches.env_in(yard.slot) == {}
