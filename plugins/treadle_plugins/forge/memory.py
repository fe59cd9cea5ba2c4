"""What this machine remembers of the forge. It only saves requests, so losing it loses no work."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Generic, TypeVar

from treadle import Api

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T", bound="DataclassInstance")


class Memory(Generic[T]):
    """A mapping in the plugin's store. What it lacks reads as a record with every default."""

    def __init__(self, api: Api, scope: str, record: type[T]) -> None:
        self._store, self._prefix, self._record = api.store, f"{record.__name__} {scope} ", record

    def __getitem__(self, key: str) -> T:
        return self._record(**self._store.get(self._prefix + key, {}))

    def __setitem__(self, key: str, value: T) -> None:
        self._store.set(self._prefix + key, asdict(value))

    def __delitem__(self, key: str) -> None:
        self._store.delete(self._prefix + key)

    def __contains__(self, key: str) -> bool:
        return self._store.get(self._prefix + key) is not None

    def __iter__(self) -> Iterator[str]:
        keys = self._store.keys()
        return (key.removeprefix(self._prefix) for key in keys if key.startswith(self._prefix))
