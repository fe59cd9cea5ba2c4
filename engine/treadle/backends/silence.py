"""An empty reply is no finish. The model is asked to go on, but only so often."""

from treadle.backends.protocol import BackendError

MAX_EMPTY_REPLIES = 3


def nudge(empty_replies: int) -> str:
    """What the model reads after this many in a row. Raises `BackendError` if they are too many."""
    if empty_replies >= MAX_EMPTY_REPLIES:
        raise BackendError(f"The model gave {MAX_EMPTY_REPLIES} empty replies in a row.")
    return "Your reply was empty. Go on with the task, or if it is done, say in a few words what you did."
