"""How a method hands out independent pieces of a fit without knowing what runs them."""

from collections.abc import Callable, Sequence
from typing import Any

#: Stands for the result of `Executor.call`. Methods only pass it on, never look inside.
Handle = Any


class Executor:
    """Runs each piece at once, in this process. The runner's subclass builds Dask graphs."""

    def call(self, function: Callable[..., Any], *arguments: Any) -> Handle:
        """`function(*arguments)`. Arguments may be handles, and must not be altered."""
        return function(*arguments)

    def keep(self, handles: Sequence[Handle]) -> list[Handle]:
        """Compute these now, in parallel, and leave the results where they are."""
        return list(handles)

    def fetch(self, handles: Sequence[Handle]) -> list[Any]:
        """Bring these results to the caller. Meant for small ones."""
        return list(handles)
