"""When a plugin for pull requests gets to bring the queue and the forge into step."""

from math import inf

from treadle import Api, HookError
from treadle_plugins.factory.pull_events import FactorySync, Synced
from treadle_plugins.factory.store import views
from treadle_plugins.factory.store.tasks import TaskStore

AFTER_A_FAILURE = 60


class Syncs:
    """Owns when this worker polls next, and which revision of the rows the plugin has seen."""

    def __init__(self, api: Api, store: TaskStore, target: str) -> None:
        self.poll_at = 0.0
        self.polls_once = False
        self.trouble = ""
        """What has kept the plugin from doing all that it should since its last whole poll."""
        self._api, self._store, self._target = api, store, target
        self._revision: int | None = None

    def is_wanted(self, revision: int) -> bool:
        return revision != self._revision or self._store.now() >= self.poll_at

    async def run(self, job: str) -> None:
        revision, polls = await self._store.read(views.revision), self._store.now() >= self.poll_at
        try:
            synced = await self._api.emit(FactorySync(target=self._target, polls=polls))
        except HookError as error:
            synced = Synced(poll_in=AFTER_A_FAILURE, trouble=str(error))
        self._revision = revision
        if polls:
            is_last = self.polls_once or synced.poll_in is None
            self.poll_at = inf if is_last else self._store.now() + (synced.poll_in or 0)
        if polls or synced.trouble:
            self.trouble = synced.trouble
        if synced.trouble:
            self._api.session.tell(synced.trouble)
