"""Moves a set of files into a folder, all or none, even if the process is killed halfway.

A scratch folder holds the files to come under `new`, and those that they displace under `old`. While its
journal exists, the moves are unfinished and can be undone. A killed process can undo nothing, so each scratch
folder has a guard: this file, run as a script that waits for its parent to end. It must start at once, and so
imports only the standard library.
"""

import hashlib
import json
import os
import shutil
import signal
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

NEW, _OLD, _JOURNAL = "new", "old", "journal"


@contextmanager
def scratch_folder(parent: Path, prefix: str, mode: int = 0o777) -> Iterator[Path]:
    """A new folder that is gone after the block, however the block or the process ends.

    By default it has its parent's rights. On Windows a file keeps those of the folder that it was made in.
    """
    import subprocess
    from multiprocessing.spawn import get_executable

    scratch = parent.absolute() / f"{prefix}{os.urandom(6).hex()}"
    command = [os.fsdecode(get_executable() or ""), "-I", "-S", __file__, str(scratch)]
    with ExitStack() as stack:
        guard = None
        with suppress(OSError):  # Where no process may be started, the work must still be saved.
            # In a session of its own, so that a signal to our process group spares it.
            guard = stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
            )
        try:
            scratch.mkdir(mode)
            yield scratch
        finally:
            _clear(scratch)
            if guard:
                guard.kill()


def move_in(scratch: Path, arriving: Mapping[str, str], leaving: Iterable[str]) -> None:
    """Replace the files `leaving` the scratch folder's parent by those `arriving`, given with their digests."""
    folder, journal = scratch.parent, scratch / _JOURNAL
    with journal.open("w") as file:
        json.dump(dict(arriving), file)
        file.flush()
        os.fsync(file.fileno())
    moves = [(folder / name, scratch / _OLD / name) for name in leaving]
    moves += [(scratch / NEW / name, folder / name) for name in arriving]
    for source, target in moves:
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
    journal.unlink()


def is_unfinished(scratch: Path) -> bool:
    return os.access(scratch / _JOURNAL, os.F_OK)


def clear_abandoned(scratch: Path) -> None:
    """Undo what a process that has ended left unfinished, and remove its scratch folder."""
    # The guard and the next save may both come here. The later rename takes the work from the earlier.
    taken = scratch.with_name(scratch.name[:-6] + os.urandom(3).hex())
    try:
        scratch.rename(taken)
    except FileNotFoundError, PermissionError:
        return
    with suppress(FileNotFoundError):
        _clear(taken)


def _clear(scratch: Path) -> None:
    if is_unfinished(scratch):
        _undo(scratch)
        (scratch / _JOURNAL).unlink()
    shutil.rmtree(scratch, ignore_errors=True)


def _undo(scratch: Path) -> None:
    """Safe to repeat, and to do days later: a file that the user has since put in place stays."""
    folder, old = scratch.parent.resolve(), scratch / _OLD
    try:
        arriving = dict(json.loads((scratch / _JOURNAL).read_bytes()))
    except ValueError, TypeError:  # Cut short, and so before any move.
        return
    for name, digest in arriving.items():
        path, staged = folder / name, scratch / NEW / name
        if path.resolve().is_relative_to(folder) and not staged.exists() and _digest(path) == digest:
            path.replace(staged)
    for kept in [path for path in old.rglob("*") if path.is_file()]:
        path = folder / kept.relative_to(old)
        if path.resolve().is_relative_to(folder) and not os.path.lexists(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            kept.replace(path)


def _digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


if __name__ == "__main__":
    # A console or a job scheduler signals every process of a job.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sys.stdin.buffer.read()
    clear_abandoned(Path(sys.argv[1]))
