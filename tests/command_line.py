"""Runs the command line inside the test's process."""

import contextlib
import io
import sys
from typing import NamedTuple
from unittest import mock

from sitefold.cli import main


class Ran(NamedTuple):
    status: int
    output: str
    errors: str


def sitefold(*arguments):
    output, errors = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["sitefold", *map(str, arguments)]),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(errors),
    ):
        try:
            main()
        except SystemExit as end:
            return Ran(end.code, output.getvalue(), errors.getvalue())
    raise AssertionError("main() did not exit")


def succeeds(*arguments):
    ran = sitefold(*arguments)
    assert ran.status == 0, ran.errors
    return ran.output
