"""Which of a timeline's troubles are still worth a look."""

from collections.abc import Callable, Iterator

from treadle._cli.records import FAILURES
from treadle._cli.report.timeline import Timeline
from treadle.reporting import Record


def worth_a_look(timeline: Timeline, is_settled: Callable[[Record], bool]) -> Iterator[int]:
    """Gives each span's last record, by its place in the log."""
    for lane in timeline.lanes.values():
        # A gate that passes mends those that failed before it, and a turn that ends well does the same.
        mended_until = {span.kind: span.start for span in lane.spans if span.tone == "good"}
        for span in lane.spans:
            if span.trouble is None:
                continue
            is_mended = span.kind in ("gate", "turn") and span.start < mended_until.get(span.kind, 0)
            # Code that broke is still broken, whatever became of the work.
            if span.trouble["check"] in FAILURES or not (is_mended or is_settled(span.trouble)):
                yield span.records[-1]
