"""Finding the pictures in a folder, their classes, and which of them show one subject."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import filterfalse
from pathlib import Path

from .._core.runtime import warn
from .reading import image_size

OnError = Callable[[Exception], None]

# A file named so is a picture even if it cannot be read, as HEIC and raw files cannot: it must be
# an error, and not vanish in silence. Any other file is judged by its content.
SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".jp2", ".j2k", ".tga", ".pcx", ".ras", ".jxl"}
    | {".exr", ".heic", ".heif"}
)
# Left by editors, macOS's zip, Synology's file server and Windows, some named like the pictures.
_CLUTTER = ("__macosx", "@eadir", "thumbs.db", "desktop.ini", "readme", "readme.txt", "readme.md")
# The usual names of a data set's parts, such as Training, seg_train, testset and val2017.
_PARTS = [
    re.compile(rf"(?<![a-z])({words})(set|data)?(?![a-z])", re.IGNORECASE)
    for words in ("train|training", "test|testing|val|valid|validation|dev|eval|holdout")
]


def is_clutter(path: Path) -> bool:
    """Whether this is a name that a search passes over."""
    return path.name.startswith(".") or path.name.lower() in _CLUTTER


def _refuse(error: Exception) -> None:
    raise error


def _files_under(
    folder: Path, above: frozenset[Path] = frozenset(), on_error: OnError = _refuse
) -> Iterator[Path]:
    """The files at any depth, in order of name. A link back up the tree is not followed."""
    if folder.resolve() not in above:
        for entry in _entries(folder, on_error):
            if entry.is_dir():
                yield from _files_under(entry, above | {folder.resolve()}, on_error)
            else:
                yield entry


def _entries(folder: Path, on_error: OnError = _refuse) -> Iterator[Path]:
    try:
        entries = sorted(filterfalse(is_clutter, folder.iterdir()))
    except OSError as error:
        on_error(error)
        return
    for entry in entries:
        try:
            entry.stat()
        except OSError as error:
            if isinstance(error, FileNotFoundError) and entry.is_symlink():
                on_error(
                    ValueError(f"{entry} is a link to {entry.readlink()}, which does not exist")
                )
            else:
                on_error(error)
        else:
            yield entry


def _is_picture(file: Path, on_error: OnError = _refuse) -> bool:
    try:
        return file.suffix.lower() in SUFFIXES or (file.is_file() and bool(image_size(file)))
    except ValueError:
        return False
    except OSError as error:
        on_error(error)
        return False


def pictures_under(folder: Path, on_error: OnError = _refuse) -> list[Path]:
    """The pictures at any depth, in order of name. `on_error` hears of what cannot be searched."""
    return [file for file in _files_under(folder, on_error=on_error) if _is_picture(file, on_error)]


def labelled_pictures(folder: Path, *, to_train: bool = True) -> tuple[list[Path], list[str]]:
    """Pictures and their class names: those of the sub-folders, or else of the files."""
    entries, found = list(_entries(folder)), []
    for entry in filter(Path.is_dir, entries):
        files = list(_files_under(entry, frozenset([folder.resolve()])))
        pictures = [(file, entry.name) for file in files if _is_picture(file)]
        if files and not pictures:
            raise ValueError(
                f"{entry} holds no picture that spdiv reads, only files such as {files[0].name}; "
                "convert them, or move the folder away if it is no class"
            )
        found += pictures
    found = found or [(path, path.stem) for path in entries if path.is_file() and _is_picture(path)]
    if not found:
        raise ValueError(f"{folder} holds no pictures")
    # macOS may spell an accent as two characters, which would not equal the name as it is typed.
    labels = [unicodedata.normalize("NFC", label) for _, label in found]
    if to_train and len(set(labels)) < 2:
        raise ValueError(
            f"{folder} holds only the class '{labels[0]}'; give a folder with one sub-folder of "
            "pictures for each of two or more classes"
        )
    train, test = (next(filter(part.search, labels), None) for part in _PARTS)
    if to_train and train and test and train != test:
        warn(
            f"'{train}' and '{test}' are taken for classes, but look like parts of a data set; "
            f"if they are, train on {folder / train}, and evaluate with --test {folder / test}"
        )
    return [path for path, _ in found], labels


def subjects(paths: Sequence[Path], labels: Sequence[str]) -> list[str]:
    """Each picture's object, video or patient: where its path parts from others of its class.

    That is a sub-folder or, for a loose picture, the picture itself.
    """
    members = defaultdict(list)
    for path, label in zip(paths, labels, strict=True):
        members[label].append(path)
    depths = {label: len(Path(os.path.commonpath(own)).parts) for label, own in members.items()}
    return [
        os.path.join(*path.parts[: depths[label] + 1])
        for path, label in zip(paths, labels, strict=True)
    ]
