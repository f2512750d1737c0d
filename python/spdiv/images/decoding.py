"""The samples that a picture file stores, as OpenImageIO decodes them."""

import re
from functools import cache
from typing import Any

import numpy as np

from .._core.arrays import Array

# libjpeg fills in what it could not decode and only warns. Its other warnings lose no pixels.
_LOST_PIXELS = re.compile(r"premature end|bad \w+ code|instead of RST", re.IGNORECASE)
# How ImageJ and OME state the number of channels, to which they give a page each.
_CHANNELS = re.compile(r"(?:^channels=|\bSizeC=[\"'])(\d+)", re.MULTILINE)


@cache
def _library() -> Any:
    try:
        import OpenImageIO
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "reading picture files needs OpenImageIO, which has no wheel for Windows on Arm: "
            "install it under an x86-64 Python, or pass arrays",
            name=error.name,
        ) from None
    # Files are read side by side already, and a forked child would wait for its threads at exit.
    OpenImageIO.attribute("threads", 1)
    return OpenImageIO


class Decoder:
    """An open file, turned to the page that holds its picture. Its faults are ValueErrors."""

    def __init__(self, path: str) -> None:
        library = _library()
        options = library.ImageSpec()
        options["oiio:UnassociatedAlpha"] = 1
        self._file = library.ImageInput.open(path, options)
        if self._file is None:
            cause = library.geterror().partition("\n")[0]
            detail = "" if "could not find a format reader" in cause else f" ({cause})"
            raise ValueError(f"it is truncated, damaged, or in no format that spdiv reads{detail}")
        self._format = self._file.format_name()
        self._pages = [self._file.spec()]
        # Other formats have frames, of one size and slow to reach.
        while self._format in ("tiff", "ico") and self._file.seek_subimage(len(self._pages), 0):
            self._pages.append(self._file.spec())
        self._file.geterror()
        areas = [0 if p.get("tiff:subfiletype", 0) & 1 else p.width * p.height for p in self._pages]
        if not any(areas):
            raise ValueError("only its thumbnail can be decoded, as in a camera's raw file")
        # Not every writer marks a thumbnail as one.
        self._page = next(page for page, area in enumerate(areas) if 2 * area > max(areas))
        self._spec = spec = self._pages[self._page]
        self.shape: tuple[int, int] = spec.height, spec.width
        self.orientation: int = spec.get_int_attribute("Orientation", 1)
        self.bits: int = spec.get_int_attribute("oiio:BitsPerSample", 8)

    def close(self) -> None:
        """Let go of the file."""
        self._file.close()

    @property
    def needs_colour_management(self) -> bool:
        """Whether OpenImageIO only approximates the colours: inks, Lab, or a TIFF's palette."""
        space = self._spec.get(f"{self._format}:ColorSpace")
        profiled = self._spec.get("ICCProfile") is not None
        return space in ("CIELAB", "palette") or (space == "CMYK" and profiled)

    def read(self) -> tuple[Array, Array | None, bool]:
        """The bands (h, w, k), the opacity (h, w, 1) if any, and whether they are premultiplied."""
        spec = self._spec
        samples = np.dstack([self._samples(page) for page in self._channel_pages()])
        names = spec.channelnames
        alpha = 1 if (self._format, len(names)) == ("targa", 2) else None
        alpha = names.index("A") if "A" in names else alpha
        opacity = None if alpha is None else samples[..., [alpha]]
        bands = samples if alpha is None else np.delete(samples, alpha, axis=2)
        photometric = spec.get("tiff:PhotometricInterpretation")
        if photometric == 0 and bands.itemsize > 1:  # Zero is white; 8 bits come inverted.
            bands = 1 - bands if bands.dtype.kind == "f" else ~bands
        if photometric == 2:  # RGB, to which editors append masks.
            bands = bands[..., :3]
        premultiplied = self._format in ("tiff", "openexr") and "oiio:UnassociatedAlpha" not in spec
        return bands, opacity, premultiplied

    def _channel_pages(self) -> range:
        stated = _CHANNELS.search(self._pages[0].get_string_attribute("ImageDescription"))
        channels = int(stated[1]) if stated and self._format == "tiff" else 1
        if channels <= self._spec.nchannels:
            return range(self._page, self._page + 1)
        layouts = {(page.height, page.width, page.nchannels) for page in self._pages}
        if channels != len(self._pages) or layouts != {(*self.shape, 1)}:
            raise ValueError(
                f"it holds a stack of {len(self._pages)} pages with {channels} channels, not one "
                "picture; read it with tifffile, and pass the array of one slice"
            )
        return range(channels)

    def _samples(self, page: int) -> Array:
        spec = self._pages[page]
        samples: Array | None = self._file.read_image(page, 0, 0, spec.nchannels, spec.format)
        trouble = self._file.geterror().partition("\n")[0]
        if samples is None or _LOST_PIXELS.search(trouble):
            raise ValueError(f"it is truncated or damaged ({trouble})")
        if samples.ndim != 3:
            raise ValueError(f"it holds a volume of {len(samples)} slices, not one picture")
        return samples
