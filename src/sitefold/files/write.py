"""Outputs are written all or nothing, and never over an input or a file that sitefold did not write.

A hidden manifest beside the outputs holds their digests. A file is ours while it has that digest, so an
output that the user has since edited is the user's.
"""

import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from sitefold.errors import InputError
from sitefold.files.csv_output import csv_writer
from sitefold.files.table import file_sha256

__all__ = ["Content", "check_file", "check_folder", "csv_writer", "write_file", "write_folder"]

Content = bytes | Callable[[Path], None]
_FOLDER_MANIFEST = ".sitefold"


def write_folder(
    folder: str | Path,
    contents: Mapping[str, Content],
    *,
    inputs: Sequence[Path] = (),
    keep_others: bool = False,
) -> None:
    """Replace the folder's earlier outputs by `contents`: bytes, or a function that writes to a path.

    Earlier outputs that are not written again are removed, unless they are `inputs` or `keep_others`.
    """
    _write(Path(folder), contents, inputs, _FOLDER_MANIFEST, keep_others)


def write_file(path: str | Path, content: Content, *, inputs: Sequence[Path] = ()) -> None:
    """Write one file. It is no part of its folder's outputs, so rewriting those leaves it alone."""
    path = Path(path)
    _write(path.parent, {path.name: content}, inputs, _file_manifest(path))


def check_folder(folder: str | Path, names: Iterable[str], inputs: Sequence[Path] = ()) -> None:
    """Refuse now what `write_folder` would refuse once the work is done."""
    with _explained(Path(folder)):
        _check(Path(folder), names, inputs, _FOLDER_MANIFEST)


def check_file(path: str | Path, inputs: Sequence[Path] = ()) -> None:
    """Refuse now what `write_file` would refuse once the work is done."""
    path = Path(path)
    with _explained(path.parent):
        _check(path.parent, [path.name], inputs, _file_manifest(path))


def _file_manifest(path: Path) -> str:
    return f".{path.name}.sitefold"


def _check(folder: Path, names: Iterable[str], inputs: Sequence[Path], manifest: str) -> dict[str, str]:
    """The digests of the files that are ours, if nothing else stands in the way of these names."""
    ours = _our_files(folder, manifest)
    for name in names:
        path = folder / name
        nearest = next(parent for parent in path.absolute().parents if parent.exists())
        if not nearest.is_dir():
            raise InputError(
                f"Cannot write {path}: {nearest} is a file, not a folder. Choose another output."
            )
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(
                f"Cannot write {path}: no permission to write in {nearest}. Choose another output."
            )
        if path.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder. Choose another name for the output.")
        if _is_input(path, inputs):
            raise InputError(f"Cannot write {path}: it is an input of this run. Choose another output.")
        empty = _is_plain_file(path) and not path.stat().st_size
        if os.path.lexists(path) and name not in ours and not empty:
            raise InputError(
                f"Cannot write {path}: a file of that name is there, which this command did not write or "
                "which has been edited since. Move or delete it, or choose another output."
            )
    return ours


def _our_files(folder: Path, manifest: str) -> dict[str, str]:
    try:
        recorded = dict(json.loads((folder / manifest).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, TypeError):
        raise InputError(
            f"{folder / manifest} should list sitefold's outputs, but is damaged. Delete it and the old "
            "outputs, or choose another output."
        ) from None
    return {
        name: digest
        for name, digest in recorded.items()
        if _is_plain_file(path := folder / name)
        and path.resolve().is_relative_to(folder.resolve())
        and file_sha256(path) == digest
    }


def _write(
    folder: Path,
    contents: Mapping[str, Content],
    inputs: Sequence[Path],
    manifest: str,
    keep_others: bool = False,
) -> None:
    with _explained(folder):
        _check(folder, contents, inputs, manifest)
        created = [path for path in (folder, *folder.parents) if not path.exists()]
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".sitefold-writing-", dir=folder) as scratch:
                new, old = Path(scratch, "new"), Path(scratch, "old")
                digests = {name: _stage(new / name, content) for name, content in contents.items()}
                # Again, as the folder may have changed while a large table was written.
                ours = _check(folder, contents, inputs, manifest)
                staying = [name for name in ours if keep_others or _is_input(folder / name, inputs)]
                digests = {name: ours[name] for name in staying} | digests
                _stage(new / manifest, json.dumps(digests, indent=1).encode())
                stale = [name for name in ours if name not in digests]
                leaving = [name for name in (*stale, *contents, manifest) if (folder / name).exists()]
                _move_all(
                    [(folder / name, old / name) for name in leaving]
                    + [(new / name, folder / name) for name in (manifest, *contents)]
                )
        except BaseException:
            _remove_if_empty(created)
            raise
        _remove_if_empty(folder / parent for name in stale for parent in Path(name).parents[:-1])


def _stage(path: Path, content: Content) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        content(path)
    with path.open("r+b") as file:
        os.fsync(file.fileno())  # Some file systems report a full disk only now.
    return file_sha256(path)


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Make every move or, after any failure or interruption, none."""
    for _, target in moves:
        target.parent.mkdir(parents=True, exist_ok=True)
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if not source.exists():
                target.replace(source)
        raise


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _is_input(path: Path, inputs: Sequence[Path]) -> bool:
    return path.exists() and any(Path(given).exists() and path.samefile(given) for given in inputs)


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror or error}. Earlier outputs are as they were. Free "
            "some space, close any program that has an output open, or choose another output."
        ) from error
