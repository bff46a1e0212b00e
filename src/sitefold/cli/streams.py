"""Printing never costs the user a run: not for a character that the stream lacks, nor for a reader that has left."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

# What a write to a closed pipe gives, on Unix and on Windows.
_READER_LEFT = (errno.EPIPE, errno.EINVAL)


class _Forgiving:
    """A text stream that notes its first failure, and discards the rest."""

    def __init__(self, stream: Any) -> None:
        self._stream = io.StringIO() if stream is None else stream
        self.failure: OSError | None = None
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._forgiven():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._forgiven():
            self._stream.flush()

    @contextmanager
    def _forgiven(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or error
            # Python flushes the real stream once more as it exits.
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, self._stream.fileno())
            os.close(nowhere)


@contextmanager
def forgiving_streams() -> Iterator[None]:
    """The command runs to its end. It then fails only if output that someone wanted was lost, as on a full disk."""
    output: Any = _Forgiving(sys.stdout)
    errors: Any = _Forgiving(sys.stderr)
    with redirect_stdout(output), redirect_stderr(errors):
        try:
            yield
        except SystemExit as end:
            output.flush()
            if end.code or output.failure is None or output.failure.errno in _READER_LEFT:
                raise
            print(
                f"Error: The command finished, but could not print: {output.failure.strerror}.", file=errors
            )
            sys.exit(1)
