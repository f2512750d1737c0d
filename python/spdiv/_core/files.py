"""Writes a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def writable_target(path: str | os.PathLike[str]) -> Path:
    """The file that `path` names, through any symbolic link, or an OSError that says why not."""
    target, refusal = Path(path).resolve(), f"cannot write {os.fspath(path)}"
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{refusal}: its folder does not exist")
    if target.exists() and not target.is_file():
        raise OSError(f"{refusal}: it is not a regular file")
    # A rename would replace a read-only file, and the superuser passes every access check.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(f"{refusal}: it is read-only")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"{refusal}: its folder is read-only")
    return target


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` only if the block ends without an error."""
    target = writable_target(path)
    draft = target.with_name(f".spdiv-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
