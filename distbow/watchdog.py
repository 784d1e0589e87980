"""A time limit on one image, for worker processes that may be lost."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

SECONDS_VARIABLE = "DISTBOW_IMAGE_SECONDS"


def image_seconds() -> int:
    return int(os.environ.get(SECONDS_VARIABLE) or 120)


@contextmanager
def deadline(seconds: int) -> Iterator[None]:
    """Python cannot interrupt a decoder that hangs, so the alarm's default ends the process."""
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)


def fatal_image() -> str:
    return f"it crashes the decoder, or takes over {image_seconds()} s ({SECONDS_VARIABLE})"
