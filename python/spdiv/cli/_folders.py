"""Finding the pictures in a folder, and their classes."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path

# HEIC is listed although Pillow cannot read it: a phone's pictures must not vanish in silence.
SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".jp2", ".j2k", ".tga", ".pcx", ".ras"}
    | {".heic", ".heif"}
)
# Left by macOS's zip and by Synology's file server; both hold files named like the pictures.
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir")


def _entries(folder: Path) -> list[Path]:
    return sorted(
        entry
        for entry in folder.iterdir()
        if not entry.name.startswith(".") and entry.name not in _SYSTEM_FOLDERS
    )


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def pictures_under(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The pictures at any depth, in order of name. A link back up the tree is not followed."""
    if folder.resolve() in above:
        return
    for entry in _entries(folder):
        if entry.is_dir():
            yield from pictures_under(entry, above | {folder.resolve()})
        elif _is_picture(entry):
            yield entry


def labelled_pictures(folder: Path) -> tuple[list[Path], list[str]]:
    """Pictures and their class names: those of the sub-folders, or else of the files."""
    entries = _entries(folder)
    found = [
        (path, entry.name)
        for entry in entries
        if entry.is_dir()
        for path in pictures_under(entry, frozenset([folder.resolve()]))
    ]
    if not found:
        found = [(path, path.stem) for path in entries if _is_picture(path)]
    if not found:
        raise ValueError(f"{folder} holds no pictures (files named .png, .jpg, .tif and the like)")
    # macOS may spell an accent as two characters, which would not equal the name as it is typed.
    labels = [unicodedata.normalize("NFC", label) for _, label in found]
    if len(set(labels)) < 2:
        raise ValueError(
            f"{folder} holds only the class '{labels[0]}'; give a folder with one sub-folder of "
            "pictures for each of two or more classes"
        )
    return [path for path, _ in found], labels
