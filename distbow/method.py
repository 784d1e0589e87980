"""What every extractor, codebook, coder, pooling and classifier has in common."""

import dataclasses
from collections.abc import Callable, Hashable
from functools import cache, cached_property
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from sklearn.base import BaseEstimator

from distbow.errors import InputError

T = TypeVar("T")

#: Intermediate results for one input, shared by the settings of a sweep.
Memo = dict[Hashable, Any]


def remember(memo: Memo, key: Hashable, compute: Callable[[], T]) -> T:
    if key not in memo:
        memo[key] = compute()
    return memo[key]


@dataclass_transform(eq_default=False, kw_only_default=True)
class Method(BaseEstimator):
    """A scikit-learn estimator whose parameters are declared once, as annotated class attributes.

        K: Annotated[int, Field(ge=1, description="Neighbours")] = 5

    The constructor, validation, the job schema and the job reference all follow from that line.
    Fitted attributes end in `_` and hold arrays or JSON values, so that a model file can keep them
    without pickle. Anything derived from them is a `cached_property`, which is never saved or sent.
    """

    #: Part of every cache key: raise it when a change alters the method's output.
    version: ClassVar[int] = 1

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        dataclasses.dataclass(cls, repr=False, eq=False, kw_only=True)

    @classmethod
    def schema(cls) -> type[BaseModel]:
        return _schema(cls)  # type: ignore[arg-type]  # a class is hashable

    def check_parameters(self) -> None:
        try:
            self.schema().model_validate(self.get_params(deep=False), by_name=True)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"{type(self).__name__}: {first['loc'][0]} = {first['input']!r}: {first['msg']}"
            ) from None

    def resolved(self) -> Self:
        """With anything filled in that identifies files outside the job, for keys and records."""
        return self

    def _start_fit(self) -> None:
        self.check_parameters()
        for name in self._derived():
            del self.__dict__[name]

    def _derived(self) -> list[str]:
        return [n for n in vars(self) if isinstance(getattr(type(self), n, None), cached_property)]

    def __getstate__(self) -> dict[str, Any]:
        derived = self._derived()
        return {k: v for k, v in super().__getstate__().items() if k not in derived}


@cache
def _schema(method: Any) -> type[BaseModel]:
    hints = get_type_hints(method, include_extras=True)
    fields: dict[str, Any] = {
        f.name: (hints[f.name], f.default) for f in dataclasses.fields(method)
    }
    config = ConfigDict(extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True)
    return create_model(method.__name__, __config__=config, **fields)
