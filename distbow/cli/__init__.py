"""The `distbow` command. Commands import what they need, so that `--help` is quick."""

import os
import signal
import sys

from distbow.errors import InputError


def main() -> None:
    from distbow.cli.commands import app

    # This process only directs the work; idle BLAS threads would compete with the workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="distbow")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"failed: {error}", file=sys.stderr)
        sys.exit(1)
