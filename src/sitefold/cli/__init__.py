"""The command line: a thin layer over the API. Each command imports what it needs, so that --help is quick."""

import gc
import os
import sys


def main() -> None:
    # Work is spread over cores by fold and by kernel, so BLAS's own threads would only compete.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects that live to the end, and collecting among them would slow a short run.
    gc.set_threshold(200_000)
    from sitefold.cli.commands import app
    from sitefold.errors import InputError

    try:
        app(prog_name="sitefold")
    except InputError as error:
        from sitefold.cli.screen import show_error

        show_error(str(error))
        sys.exit(2)
