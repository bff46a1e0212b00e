"""Outputs are written all or nothing, and never over an input or a file that sitefold did not write.

A hidden manifest beside the outputs holds their digests. A file is ours while it has that digest, so an
output that the user has since edited is the user's.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from sitefold.errors import InputError
from sitefold.files.csv_output import csv_writer
from sitefold.files.staging import NEW, clear_abandoned, is_unfinished, move_in, scratch_folder
from sitefold.files.table import file_sha256

__all__ = [
    "Content",
    "check_file",
    "check_folder",
    "csv_writer",
    "locked",
    "recorded",
    "write_file",
    "write_files",
    "write_folder",
]

Content = bytes | Callable[[Path], None]
_FOLDER_MANIFEST = ".sitefold"
_LOCK = ".sitefold-lock"
_SCRATCH = ".sitefold-writing-"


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
    _write(Path(folder), {_FOLDER_MANIFEST: contents}, inputs, keep_others)


def write_file(path: str | Path, content: Content, *, inputs: Sequence[Path] = ()) -> None:
    """Write one file. It is no part of its folder's outputs, so rewriting those leaves it alone."""
    write_files(Path(path).parent, {Path(path).name: content}, inputs=inputs)


def write_files(folder: Path, contents: Mapping[str, Content], *, inputs: Sequence[Path] = ()) -> None:
    """Like `write_file`, for files that are of use only together."""
    _write(folder, {_file_manifest(name): {name: content} for name, content in contents.items()}, inputs)


def check_folder(folder: str | Path, names: Iterable[str], inputs: Sequence[Path] = ()) -> None:
    """Refuse now what `write_folder` would refuse once the work is done."""
    _check_early(Path(folder), list(names), inputs, _FOLDER_MANIFEST)


def check_file(path: str | Path, inputs: Sequence[Path] = ()) -> None:
    """Refuse now what `write_file` would refuse once the work is done."""
    path = Path(path)
    _check_early(path.parent, [path.name], inputs, _file_manifest(path.name))


def recorded(folder: Path) -> dict[str, str]:
    """The digest that each output of `write_folder` had when written; none for a folder without its manifest."""
    if any(map(is_unfinished, _scratch_folders(folder))):
        if not os.access(folder, os.W_OK):
            raise InputError(
                f"A save into {folder} is unfinished. Wait for it, or open a copy that you may write to."
            )
        with locked(folder):
            return _read_manifest(folder / _FOLDER_MANIFEST)
    return _read_manifest(folder / _FOLDER_MANIFEST)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for any other save into the folder, and keep others out. Blocks may be nested."""
    path = folder.resolve() / _LOCK
    with _explained(folder), FileLock(path, mode=0o666, is_singleton=True) as lock:
        if lock.lock_counter > 1:
            yield
            return
        try:
            # These outlived their guards, as after a power cut. Twice, for a guard may rename one meanwhile.
            for _ in range(2):
                for scratch in _scratch_folders(folder):
                    clear_abandoned(scratch)
            yield
        finally:
            # Safe while it is held: whoever then locks the removed file notices, and tries again.
            with suppress(OSError):
                path.unlink()


def _scratch_folders(folder: Path) -> list[Path]:
    return [path for path in folder.glob(f"{_SCRATCH}*") if not path.is_symlink()]


def _file_manifest(name: str) -> str:
    return f".{name}.sitefold"


def _check_early(folder: Path, names: Sequence[str], inputs: Sequence[Path], manifest: str) -> None:
    with _explained(folder):
        _check_places(folder, names)
        if folder.is_dir():
            with locked(folder):
                _check(folder, names, inputs, manifest)


def _check_places(folder: Path, names: Iterable[str]) -> None:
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


def _check(folder: Path, names: Iterable[str], inputs: Sequence[Path], manifest: str) -> dict[str, str]:
    """The digests of the files that are ours, if nothing else stands in the way of these names."""
    ours = _our_files(folder, manifest)
    for name in names:
        path = folder / name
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


def _read_manifest(path: Path) -> dict[str, str]:
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError, NotADirectoryError:
        return {}
    except OSError as error:
        raise InputError(f"Cannot read {path}, which lists sitefold's outputs: {error.strerror}.") from None
    except ValueError, TypeError:
        raise InputError(
            f"{path} should list sitefold's outputs, but is damaged. Delete it; then, to write there again, "
            "delete the old outputs too."
        ) from None


def _our_files(folder: Path, manifest: str) -> dict[str, str]:
    return {
        name: digest
        for name, digest in _read_manifest(folder / manifest).items()
        if _is_plain_file(path := folder / name)
        and path.resolve().is_relative_to(folder.resolve())
        and file_sha256(path) == digest
    }


def _write(
    folder: Path, sets: Mapping[str, Mapping[str, Content]], inputs: Sequence[Path], keep_others: bool = False
) -> None:
    """`sets` has the contents that each manifest is to list."""
    with _explained(folder):
        _check_places(folder, [name for contents in sets.values() for name in contents])
        created = [path for path in (folder, *folder.parents) if not path.exists()]
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with locked(folder):
                _replace(folder, sets, inputs, keep_others)
        except BaseException:
            _remove_if_empty(created)
            raise


def _replace(
    folder: Path, sets: Mapping[str, Mapping[str, Content]], inputs: Sequence[Path], keep_others: bool
) -> None:
    for manifest, contents in sets.items():
        _check(folder, contents, inputs, manifest)
    arriving: dict[str, str] = {}
    stale: list[str] = []
    with scratch_folder(folder, _SCRATCH) as scratch:
        for manifest, contents in sets.items():
            digests = {name: _stage(scratch / NEW / name, content) for name, content in contents.items()}
            # Again, as the user may have changed the folder while a large table was written.
            ours = _check(folder, contents, inputs, manifest)
            staying = [name for name in ours if keep_others or _is_input(folder / name, inputs)]
            listing = {name: ours[name] for name in staying} | digests
            arriving[manifest] = _stage(scratch / NEW / manifest, json.dumps(listing, indent=1).encode())
            arriving |= digests
            stale += [name for name in ours if name not in listing]
        move_in(scratch, arriving, [name for name in (*stale, *arriving) if (folder / name).exists()])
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
