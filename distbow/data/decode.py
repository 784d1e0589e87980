"""Image files and arrays as grey or RGB float images.

Pillow reads the headers, and the pixels of most formats. OpenCV reads the pixels of ordinary JPEGs,
where it is faster, and those deeper than 8 bits, which Pillow cuts short or refuses.
"""

import io
import os
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from distbow.data.formats import open_header
from distbow.data.pixels import colour_samples, grey_samples, unit_range
from distbow.errors import InputError

MAX_PIXELS = 150_000_000
#: Part of the descriptors' cache key: raise it when a change alters any image's pixels.
DECODER_VERSION = 1

_REDUCED = {
    1: cv2.IMREAD_GRAYSCALE,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}
# By EXIF orientation: transpose, then the steps along rows and along columns.
_UPRIGHT = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}

Size = tuple[int, int]


def decode_image(data: bytes, max_side: int | None, colour: bool = False) -> np.ndarray:
    """A file's bytes as float32 (h, w) or (h, w, 3) in [0, 1], with no side over `max_side`."""
    pixels, size = decode_pixels(data, max_side)
    return _as_floats(pixels, shrunk_size(size, max_side), colour)


def load_image(
    image: str | os.PathLike[str] | bytes | np.ndarray, max_side: int | None, colour: bool = False
) -> np.ndarray:
    """As `decode_image`, also for a path, or a grey, RGB or RGBA array with channels last."""
    if isinstance(image, bytes):
        return decode_image(image, max_side, colour)
    if isinstance(image, str | os.PathLike):
        try:
            return decode_image(Path(image).read_bytes(), max_side, colour)
        except OSError as error:
            raise InputError(f"{image}: {error.strerror}") from None
        except InputError as error:
            raise InputError(f"{image}: {error}") from None
    pixels = _from_pillow(image) if isinstance(image, Image.Image) else np.asarray(image)
    shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)
    if not shaped or not pixels.size or pixels.dtype.kind not in "buif":
        raise InputError(
            "an image is a path, or numbers of shape (height, width) or (height, width, 1 to 4); "
            f"got {pixels.dtype} of shape {pixels.shape}"
        )
    return _as_floats(pixels, shrunk_size((pixels.shape[0], pixels.shape[1]), max_side), colour)


def shrunk_size(size: Size, max_side: int | None) -> Size:
    """The (height, width) at which an image of this size is used."""
    if max_side is None or max(size) <= max_side:
        return size
    scale = max_side / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def decode_pixels(data: bytes, max_side: int | None) -> tuple[np.ndarray, Size]:
    """Upright grey, RGB or RGBA pixels in the file's own type, and the picture's full size.

    A JPEG comes at reduced size where that leaves at least twice `max_side`.
    """
    if not data:
        raise InputError("empty file")
    try:
        if data.startswith(tuple(TiffImagePlugin.PREFIXES)) and _is_deep_tiff(data):
            pixels = _from_opencv(data, cv2.IMREAD_UNCHANGED)
        else:
            image = open_header(data)
            _check_size(*image.size)
            if image.format in ("JPEG", "MPO"):
                return _decode_jpeg(data, image, max_side)
            pixels = _decode_lossless(data, image)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each decoder has its own errors for a malformed file.
        raise InputError("damaged or cut-off image") from error
    return pixels, (pixels.shape[0], pixels.shape[1])


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{width}x{height} is over the limit of {MAX_PIXELS // 1_000_000} megapixels"
        )


def _is_deep_tiff(data: bytes) -> bool:
    """Whether Pillow lacks a mode for this TIFF: deep colour, or 64-bit samples."""
    tags = TiffImagePlugin.ImageFileDirectory_v2(data[: 16 if data[2] == 43 else 8])
    stream = io.BytesIO(data)
    stream.seek(tags.next or 0)
    tags.load(stream)
    _check_size(tags[TiffImagePlugin.IMAGEWIDTH], tags[TiffImagePlugin.IMAGELENGTH])
    bits = tags.get(TiffImagePlugin.BITSPERSAMPLE, (1,))
    colour = tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 2
    return bits[0] > (8 if colour else 32)


def _decode_jpeg(data: bytes, image: Image.Image, max_side: int | None) -> tuple[np.ndarray, Size]:
    width, height = image.size
    spare = max(width, height) // (2 * max_side) if max_side else 1
    reduction = 8 if spare >= 8 else 4 if spare >= 4 else 2 if spare >= 2 else 1
    if image.mode == "CMYK":
        image.draft(None, (max(1, width // reduction), max(1, height // reduction)))
        pixels = _from_pillow(image)
    else:
        # The file's own luma is quicker to read, but differs from that of its RGB pixels.
        colour = 0 if image.mode == "L" else cv2.IMREAD_COLOR_RGB
        pixels = _from_opencv(data, _REDUCED[reduction] | colour | cv2.IMREAD_IGNORE_ORIENTATION)
    orientation = _orientation(image) if "exif" in image.info else 1
    size = (width, height) if orientation >= 5 else (height, width)
    return _upright(pixels, orientation), size


def _decode_lossless(data: bytes, image: Image.Image) -> np.ndarray:
    tile = image.tile[0] if image.tile else None  # type: ignore[attr-defined]
    if tile and tile.codec_name == "ppm" and (white := tile.args[-1]) > 255:
        return _from_opencv(data, cv2.IMREAD_UNCHANGED) / white
    deep_colour = image.format == "PNG" and tile and tile.args.endswith(";16B")
    image.load()  # Before OpenCV too, which would write to stderr about a damaged file.
    if deep_colour and image.mode in ("RGB", "RGBA"):
        return _upright(_from_opencv(data, cv2.IMREAD_UNCHANGED), _orientation(image))
    return _upright(_from_pillow(image), _orientation(image))


def _from_opencv(data: bytes, flags: int) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise InputError("damaged or cut-off image")
    if pixels.ndim == 2 or flags != cv2.IMREAD_UNCHANGED:
        return pixels
    return pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


def _from_pillow(image: Image.Image) -> np.ndarray:
    if image.mode[0] in "IF":
        return np.asarray(image)
    if image.has_transparency_data:
        return np.asarray(image.convert("RGBA"))
    return np.asarray(image if image.mode in ("1", "L", "RGB") else image.convert("RGB"))


def _orientation(image: Image.Image) -> int:
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return orientation if orientation in _UPRIGHT else 1


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation == 1:
        return pixels
    transpose, down, across = _UPRIGHT[orientation]
    return (pixels.swapaxes(0, 1) if transpose else pixels)[::down, ::across]


def _as_floats(pixels: np.ndarray, size: Size, colour: bool) -> np.ndarray:
    image = unit_range(colour_samples(pixels) if colour else grey_samples(pixels))
    if image.shape[:2] == size:
        return image
    shrunk = cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA)
    return shrunk.clip(0, 1, out=shrunk)
