"""Where a checkout's slots lie."""

import os
from hashlib import sha256
from pathlib import Path

from treadle import Api, SetupError
from treadle_plugins.factory.options import Options


def slots_root(api: Api, options: Options) -> Path:
    """Not under /tmp, because the work in a slot must outlive a reboot."""
    home, checkout = Path(api.env.get("HOME") or Path.home()), api.session.cwd
    default = Path(api.env.get("XDG_STATE_HOME") or home / ".local/state", "treadle/slots")
    given = options.slots_dir or default
    try:
        parent = (checkout / given.expanduser()).resolve()
        if parent.is_relative_to(checkout):
            raise SetupError(f"slots must lie outside the checkout, and {parent} does not. Set slots_dir.")
        nearest = next(folder for folder in (parent, *parent.parents) if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise OSError(f"{nearest} is not a folder that you can write.")
    except (OSError, RuntimeError, ValueError) as error:
        raise SetupError(f"cannot keep slots in {given}. Set slots_dir. {error}") from None
    return parent / sha256(os.fsencode(api.session.state_dir)).hexdigest()[:12]
