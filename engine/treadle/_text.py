"""Text to and from people: the small files that they write, and what their terminals are shown."""

import io
import re
from pathlib import Path

from treadle._errors import SetupError

LIMIT = 1 << 20
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def read_text(path: Path, *, limit: int = LIMIT) -> str:
    """A UTF-8 file's text, with or without a BOM and with any line ends. Raises `SetupError`."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
        if len(data) > limit:
            raise SetupError(f"{path}: larger than the limit of {limit:,} bytes")
        return io.StringIO(data.decode("utf-8-sig"), newline=None).read()
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SetupError(f"{path}:{line}: not UTF-8 text. Save the file as UTF-8.") from None


def printable(text: object) -> str:
    """`text` with its control characters spelt out, so it cannot drive a terminal. Lines and tabs stay."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text).replace("\r\n", "\n"))
