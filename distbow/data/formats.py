"""Which files are images, and in which format."""

import io
import re
from pathlib import Path

from PIL import (
    BmpImagePlugin,
    GifImagePlugin,
    Image,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from distbow.errors import InputError

# Opened by class, as `Image.open` would try every other plugin and apply its own pixel limit.
_READERS = [
    (re.compile(signature, re.DOTALL), reader)
    for signature, reader in [
        (rb"\xff\xd8\xff", JpegImagePlugin.JpegImageFile),
        (rb"\x89PNG", PngImagePlugin.PngImageFile),
        (rb"II[*+]\0|MM\0[*+]", TiffImagePlugin.TiffImageFile),
        (rb"BM.{12}[\x0c-\x7c]\0", BmpImagePlugin.BmpImageFile),
        (rb"P[1-6]\s+(#|\d+\s+\d)", PpmImagePlugin.PpmImageFile),
        (rb"RIFF....WEBP", WebPImagePlugin.WebPImageFile),
        (rb"GIF8[79]a", GifImagePlugin.GifImageFile),
    ]
]
_READABLE = "jpg jpeg jpe jfif png tif tiff bmp pgm ppm pbm pnm webp gif"
# These count as images so that they are reported as unreadable, not passed over.
_UNSUPPORTED = "heic heif avif jxl jp2 j2k dcm psd exr tga dng cr2 cr3 nef arw orf raf rw2"
IMAGE_SUFFIXES = tuple(f".{suffix}" for suffix in f"{_READABLE} {_UNSUPPORTED}".split())
# Annotations and leftovers, whatever they hold. Caltech-101 has a stray JPEG named tmp.
_OTHER_ENDINGS = (".txt", ".xml", ".json", ".csv", ".md", ".xmp", ".bak", "~", "/tmp")


def is_image_file(path: str) -> bool:
    """Judge by the extension, or by the first bytes where that says nothing."""
    name = path.lower()
    if name.endswith(IMAGE_SUFFIXES):
        return True
    if name.endswith(_OTHER_ENDINGS):
        return False
    try:
        with Path(path).open("rb") as file:
            start = file.read(32)
    except OSError:
        return False
    return any(signature.match(start) for signature, _ in _READERS)


def open_header(data: bytes) -> Image.Image:
    """Read an image's header, and none of its pixels."""
    for signature, reader in _READERS:
        if signature.match(data):
            return reader(io.BytesIO(data))
    raise InputError("unsupported format (not JPEG, PNG, TIFF, BMP, PGM, PPM, WebP or GIF)")
