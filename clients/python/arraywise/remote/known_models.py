"""Remembers what a server calls the models that it was sent, so that each is uploaded once."""

import weakref
from typing import Any, NamedTuple

from arraywise_core.model import Model


class _Known(NamedTuple):
    digest: str
    arrays: dict[str, Any]
    model: weakref.ref[Model]


class KnownModels:
    """Hashing a model would take longer than the call, so it is known by its identity."""

    def __init__(self) -> None:
        self._known: dict[int, _Known] = {}

    def digest_of(self, model: Model) -> str:
        """Empty if the model was never sent, or may have changed since."""
        known = self._known.get(id(model))
        if known is None or len(known.arrays) != len(model.arrays):
            return ""
        is_same = all(
            not array.flags.writeable and model.arrays.get(name) is array
            for name, array in known.arrays.items()
        )
        return known.digest if is_same else ""

    def remember(self, model: Model, digest: str) -> None:
        # An edit in place would go unseen, and the server would answer from the old values.
        for array in model.arrays.values():
            array.flags.writeable = False
        key, known = id(model), self._known
        watch = weakref.ref(model, lambda _: known.pop(key, None))
        known[key] = _Known(digest, dict(model.arrays), watch)
