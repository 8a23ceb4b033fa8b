"""A fitted model in the caller's hands: apply it to new data, save it, load it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from arraywise.atomic import replacing
from arraywise.results.decomposition import Projection
from arraywise.results.imputation import ImputeResult
from arraywise_core.errors import InputError
from arraywise_core.model import Model

if TYPE_CHECKING:
    from arraywise.session import Session


@dataclass(frozen=True, repr=False)
class FittedModel:
    raw: Model
    session: "Session"

    def __repr__(self) -> str:
        return f"<fitted model of {self.raw.method}, format {self.raw.format_version}>"

    def impute(self, x: Any, **options: Any) -> ImputeResult:
        """Fill new rows or new samples; `axis` says which, where names and shape do not."""
        return self.session.call(ImputeResult, "apply", "impute", x, model=self.raw, **options)

    def project(self, x: Any, **settings: Any) -> Projection:
        """Place new samples in the metric of a robust SVD."""
        return self.session.call(Projection, "apply", "project", x, model=self.raw, **settings)

    def save(self, path: str | os.PathLike[str]) -> None:
        from arraywise_proto.model_file import model_to_bytes

        with replacing(Path(path)) as temporary:
            temporary.write_bytes(model_to_bytes(self.raw))

    @classmethod
    def load(cls, path: str | os.PathLike[str], session: "Session") -> "FittedModel":
        from arraywise_proto.model_file import model_from_bytes

        try:
            return cls(model_from_bytes(Path(path).read_bytes()), session)
        except (OSError, InputError) as error:
            raise InputError(f"cannot load a model from {path}: {error}", "path") from None
