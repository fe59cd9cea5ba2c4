"""How long a request to the model took, told in the same way on every backend."""

from datetime import datetime, timedelta

from treadle._clock import Clock


class RequestStopwatch:
    """Owns the longest wait for the model since the last step.

    Some CLIs report a request before its calls and some after them, and none says when it began. Either way
    the engine waits twice between two steps: once for the request, and once for a moment.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._since: datetime | None = None
        self._longest: tuple[timedelta, datetime] | None = None

    def restart(self) -> None:
        self._since, self._longest = self._clock.now(), None

    def resume(self) -> None:
        self._since = self._since or self._clock.now()

    def pause(self) -> None:
        if self._since is not None:
            wait = self._clock.now() - self._since, self._since
            self._since, self._longest = None, max(wait, self._longest or wait)

    def take(self) -> dict[str, object]:
        """The fields of a `turn.step` record. They are None if the engine never waited, as in a sub-agent."""
        self.pause()
        longest, self._longest = self._longest, None
        if longest is None:
            return {"startedAt": None, "ms": None}
        length, start = longest
        return {
            "startedAt": start.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "ms": max(0, length // timedelta(milliseconds=1)),
        }
