"""The command line: a thin layer over the API. Each command imports what it needs, so that --help is quick."""

import atexit
import gc
import os
import signal
import sys


def main() -> None:
    # Work is spread over cores by fold and by kernel, so BLAS's own threads would only compete.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects that live to the end, and collecting among them would slow a short run.
    gc.set_threshold(200_000)
    from sitefold.cli.commands import app
    from sitefold.cli.streams import forgiving_streams
    from sitefold.errors import InputError

    # As after Ctrl-C: workers are stopped, scratch files removed and the terminal restored.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with forgiving_streams():
        try:
            # On Windows, Typer would take the * of a formula for a pattern of file names.
            app(prog_name="sitefold", windows_expand_args=False)
        except InputError as error:
            from sitefold.cli.screen import show_error

            show_error(str(error))
            sys.exit(2)
        finally:
            signal.signal(signal.SIGTERM, before)
            # Otherwise the interpreter searches all those objects for cycles once more as it ends.
            atexit.register(gc.freeze)
