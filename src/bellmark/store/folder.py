"""Writing and reading a run folder.

The manifest names the folder's data files. Each save writes those under new names, then replaces the manifest in one
step, and only then removes the old ones. Whenever the process dies, the manifest describes a whole run.
"""

import io
import json
import os
import re
import secrets
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from operator import methodcaller
from pathlib import Path
from typing import IO, Any

import numpy as np

from bellmark.core.arrays import Array, State
from bellmark.core.errors import InputError
from bellmark.core.paths import user_path
from bellmark.store.trees import decoder, encode

FORMAT = 1
MANIFEST, REPORT, ANIMATION = "manifest.json", "report.html", "episode.gif"
HISTORY, POLICY = "history.csv", "policy.csv"

Place = str | os.PathLike[str]

_DERIVED = (HISTORY, POLICY, REPORT, ANIMATION)
_DATA_FILE = re.compile(r"[a-z]+-[0-9a-f]{12}\.(npz|tmp)")
_DRAFT_TABLE = re.compile(r"\.\d+-(history|policy)\.csv")
_LIBRARIES = ("bellmark", "numpy", "scipy", "numba", "gymnasium", "polars", "torch")


class NotSaved(InputError):
    """The disk refused. The folder is as it was, and `result` is what was to be saved."""

    result: Any = None


def check_free(place: Place | None, overwrite: bool) -> None:
    """Raise unless a new run may be saved here. Asked before the work, so that none is wasted."""
    if place is None:
        if overwrite:
            raise InputError("overwrite needs a folder to write to. Name one with --out (out=).")
        return
    path = user_path(place)
    nearest = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"A run cannot be saved in {path}: {nearest} is not a folder that can be written to.")
    taken = [name for name in (MANIFEST, *_DERIVED) if (path / name).exists()]
    if taken and not overwrite:
        what = "a run" if MANIFEST in taken else taken[0]
        raise InputError(f"{path} already holds {what}. Choose another folder, or pass --overwrite (overwrite=True).")


@contextmanager
def held(place: Place) -> Iterator[Path]:
    """The folder, made if need be, which no other process can write until this ends."""
    from filelock import FileLock, Timeout

    path = user_path(place)
    lock = FileLock(path / ".lock", timeout=0)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another process is writing to {path}. Wait for it, or stop it.") from None
    except OSError as error:
        raise _not_saved(path, error) from None
    try:
        yield path
    finally:
        lock.release()


def write(path: Path, manifest: State, parts: Mapping[str, State], tables: Mapping[str, Any]) -> None:
    """Replace what a `held` folder holds. `tables` are frames, written as CSV for people and never read back."""
    from bellmark.formats.writing import write_table

    files, text = _named(manifest, parts)
    _remove_data(path, keep=_listed(path))  # what a killed process left, which may be what fills the disk
    try:
        for part, tree in parts.items():
            _write_durably(path / files[part], partial(_write_tree, tree=tree))
        place_files(path, {MANIFEST: text})
        _flush_names(path)
    except OSError as error:
        raise _not_saved(path, error) from None
    finally:
        _remove_data(path, keep=_listed(path))
    for name in {*_DERIVED} - tables.keys():
        (path / name).unlink(missing_ok=True)
    for name, frame in tables.items():
        try:
            write_table(frame, path / name)
        except InputError as error:
            raise NotSaved(f"The run is saved, but {error}") from None


def packed(manifest: State, parts: Mapping[str, State]) -> dict[str, bytes]:
    """The files that `write` would make but for the tables, to be sent elsewhere and given to `place_files`."""
    files, text = _named(manifest, parts)
    buffers = {name: io.BytesIO() for name in files.values()}
    for part, tree in parts.items():
        _write_tree(buffers[files[part]], tree)
    return {name: buffer.getvalue() for name, buffer in buffers.items()} | {MANIFEST: text}


def _named(manifest: State, parts: Mapping[str, State]) -> tuple[dict[str, str], bytes]:
    """New names for the data files, and the manifest that lists them."""
    token = secrets.token_hex(6)
    files = {part: f"{part}-{token}.npz" for part in parts}
    return files, as_json({**manifest, "versions": _versions(), "files": files})


def as_json(entries: State) -> bytes:
    return f"{json.dumps(encode({'format': FORMAT, **entries}), indent=2)}\n".encode()


def place_files(path: Path, files: Mapping[str, bytes]) -> None:
    """Write files into a folder, each whole or not at all."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            _write_durably(draft := path / f"draft-{secrets.token_hex(6)}.tmp", methodcaller("write", content))
            draft.replace(path / name)
    except OSError as error:
        raise _not_saved(path, error) from None


def _write_tree(file: IO[bytes], tree: State) -> None:
    arrays: dict[str, Array] = {}
    text = json.dumps(encode(tree, arrays), separators=(",", ":"))
    np.savez(file, allow_pickle=False, tree=np.frombuffer(text.encode(), np.uint8), **arrays)


def _write_durably(path: Path, fill: Callable[[IO[bytes]], object]) -> None:
    with path.open("xb") as file:
        fill(file)
        file.flush()
        os.fsync(file.fileno())


def _flush_names(path: Path) -> None:
    """The new manifest must be on the disk before the old data goes. Windows cannot open a folder, nor needs to."""
    with suppress(PermissionError):
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _listed(path: Path) -> str:
    """The manifest as text, in which to look for a file's name even if it is damaged."""
    return (path / MANIFEST).read_text(encoding="utf-8", errors="replace") if (path / MANIFEST).is_file() else ""


def _remove_data(path: Path, keep: str) -> None:
    for file in path.iterdir():
        if (_DATA_FILE.fullmatch(file.name) and file.name not in keep) or _DRAFT_TABLE.fullmatch(file.name):
            file.unlink(missing_ok=True)


def _not_saved(path: Path, error: OSError) -> NotSaved:
    return NotSaved(f"{path} cannot be written ({error.strerror or error}). What it held is unchanged.")


@cache
def _versions() -> dict[str, str]:
    import platform
    from importlib.metadata import PackageNotFoundError, version

    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions


@contextmanager
def reading(path: Path, what: str = "its data") -> Iterator[None]:
    """Turns whatever goes wrong while a folder's contents are used into one message."""
    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, ValueError, LookupError, TypeError, AttributeError, RuntimeError, MemoryError,
            zipfile.BadZipFile) as error:  # fmt: skip
        cause = "is missing" if isinstance(error, FileNotFoundError) else f"cannot be read ({error!r:.150})"
        raise InputError(f"{path} is damaged: {what} {cause}. Restore it from a copy, or run it again.") from error


def read_manifest(path: Path) -> State:
    if not (path / MANIFEST).is_file():
        problem = f"it has no {MANIFEST}" if path.is_dir() else "it is a file" if path.exists() else "it does not exist"
        raise InputError(f"{path} is not a run folder: {problem}. Name a folder that --out or save() wrote.")
    with reading(path, MANIFEST):
        return parse(path, (path / MANIFEST).read_text(encoding="utf-8-sig"))


def parse(path: Path, text: str) -> State:
    version = json.loads(text)["format"]
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, from a newer Bellmark. This one reads up to format {FORMAT}: upgrade it."
        )
    return json.loads(text, object_hook=decoder({}))


def read(path: Path, *parts: str) -> tuple[State, ...]:
    """The manifest, and the parts that belong to it, even while a run is saving there."""
    while True:
        manifest = read_manifest(path)
        try:
            return manifest, *(_read_tree(path, manifest, part) for part in parts)
        except InputError:
            if read_manifest(path).get("files") == manifest.get("files"):
                raise


def _read_tree(path: Path, manifest: State, part: str) -> State:
    with reading(path, MANIFEST):
        name = manifest["files"][part]
        if not _DATA_FILE.fullmatch(name):
            raise ValueError(f"{name} is no name of a data file")
    with (
        reading(path, name),
        (path / name).open("rb") as file,
        np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays,
    ):
        members = arrays.zip.infolist() if arrays.zip else []
        if sum(member.file_size for member in members) > os.fstat(file.fileno()).st_size:
            raise ValueError("it claims more data than it holds")
        return json.loads(arrays["tree"].tobytes(), object_hook=decoder(arrays))
