"""The `distbow` command. Commands import what they need, so that `--help` is quick."""

import gc
import os
import signal
import sqlite3
import sys

from distbow.errors import InputError
from distbow.locations import is_storage_error, redact


def main() -> None:
    from distbow.cli.commands import app

    # This process only directs the work; idle BLAS threads would compete with the workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # imports make millions of objects, and next to no garbage
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="distbow")
    except InputError as error:
        print(redact(f"error: {error}"), file=sys.stderr)
        sys.exit(2)
    except Exception as error:
        if not is_storage_error(error) and not isinstance(error, sqlite3.OperationalError):
            raise
        print(redact(f"failed: {error}"), file=sys.stderr)
        print("Finished work is kept, and the same command resumes it.", file=sys.stderr)
        sys.exit(1)
    finally:
        gc.freeze()  # spares the exit a second of collecting
