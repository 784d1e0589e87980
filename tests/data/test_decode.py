import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from distbow.data.damage import damage_image
from distbow.data.decode import decode_image, decode_pixels, load_image
from distbow.data.spec import Damage
from distbow.errors import InputError

RNG = np.random.default_rng(0)
GREY = RNG.integers(0, 256, (30, 40), dtype=np.uint8)
RGB = RNG.integers(0, 256, (30, 40, 3), dtype=np.uint8)
DEEP = RNG.integers(0, 4096, (30, 40), dtype=np.uint16)


def pillow(image, file_format, **options):
    stream = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(stream, file_format, **options)
    return stream.getvalue()


def opencv(pixels, suffix):
    return cv2.imencode(suffix, pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()


def netpbm(pixels, white):
    magic = b"P6" if pixels.ndim == 3 else b"P5"
    return magic + b"\n40 30\n%d\n" % white + pixels.astype(">u2").tobytes()


def opaque(pixels):
    return np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])


FILES = {
    "png": lambda p: pillow(p, "PNG"),
    "png with alpha": lambda p: pillow(opaque(p), "PNG"),
    "bmp": lambda p: pillow(p, "BMP"),
    "ppm": lambda p: pillow(p, "PPM"),
    "webp": lambda p: pillow(p, "WEBP", lossless=True),
    "tiff": lambda p: pillow(p, "TIFF", compression="tiff_lzw"),
    "bigtiff": lambda p: pillow(p, "TIFF", big_tiff=True),
    "cmyk tiff": lambda p: pillow(Image.fromarray(p).convert("RGB").convert("CMYK"), "TIFF"),
    "16-bit png": lambda p: opencv(p.astype(np.uint16) * 257, ".png"),
    "16-bit png, shifted": lambda p: opencv(p.astype(np.uint16) << 8, ".png"),
    "12-bit png": lambda p: opencv(p.astype(np.uint16) << 4, ".png"),
    "12-bit tiff": lambda p: opencv(np.rint(p / 255 * 4095).astype(np.uint16), ".tiff"),
    "16-bit tiff": lambda p: opencv(p.astype(np.uint16) * 257, ".tiff"),
    "16-bit ppm": lambda p: netpbm(p.astype(np.uint16) * 257, 65535),
    "10-bit ppm": lambda p: netpbm(np.rint(p / 255 * 1023), 1023),
    "float tiff": lambda p: opencv((p / 255).astype(np.float32), ".tiff"),
    "float tiff to 255": lambda p: opencv(p.astype(np.float32), ".tiff"),
    "double tiff": lambda p: opencv(p / 255, ".tiff"),
}
ARRAYS = {
    "float64": lambda p: p / 255,
    "float32 by reciprocal": lambda p: p.astype(np.float32) * np.float32(1 / 255),
    "float to 255": lambda p: p.astype(float),
    "int64": lambda p: p.astype(np.int64),
    "big-endian uint16": lambda p: (p.astype(np.uint16) * 257).astype(">u2"),
    "fortran": np.asfortranarray,
    "fortran float": lambda p: np.asfortranarray(p / 255),
    "strided": lambda p: p.repeat(2, axis=1)[:, ::2],
    "alpha": opaque,
    "pillow": Image.fromarray,
}


def test_grey_is_luma_over_255():
    np.testing.assert_array_equal(load_image(GREY, None), GREY.astype(np.float32) / 255)
    np.testing.assert_allclose(load_image(RGB, None) * 255, RGB @ [0.299, 0.587, 0.114], atol=0.52)


@pytest.mark.parametrize("pixels", [GREY, RGB], ids=["grey", "rgb"])
@pytest.mark.parametrize("form", [*FILES, *ARRAYS])
def test_every_lossless_form_gives_the_same_bits(form, pixels):
    for max_side in (None, 17):
        if form in FILES:
            grey = decode_image(FILES[form](pixels), max_side)
        else:
            grey = load_image(ARRAYS[form](pixels), max_side)
        assert grey.dtype == np.float32
        assert grey.flags.c_contiguous
        np.testing.assert_array_equal(grey, load_image(pixels, max_side))


@pytest.mark.parametrize("file_format", ["GIF", "PNG"])
def test_palette(file_format):
    image = Image.fromarray(RGB).quantize(64)
    expected = load_image(np.asarray(image.convert("RGB")), None)
    np.testing.assert_array_equal(decode_image(pillow(image, file_format), None), expected)


def test_true_12_bit_data_keeps_its_precision_in_every_form():
    expected = load_image(DEEP, None)
    np.testing.assert_allclose(expected, DEEP / 4095, atol=1e-5)
    for data in (opencv(DEEP, ".png"), opencv(DEEP << 4, ".tiff"), netpbm(DEEP, 4095)):
        np.testing.assert_array_equal(decode_image(data, None), expected)
    np.testing.assert_array_equal(load_image(DEEP / 4095, None), expected)


def test_dark_deep_images_are_not_stretched():
    sixteen = RNG.integers(0, 6000, (30, 40), dtype=np.uint16)
    np.testing.assert_allclose(load_image(sixteen, None), sixteen / 65535, atol=1e-6)
    np.testing.assert_allclose(load_image(DEEP // 8, None), DEEP // 8 / 4095, atol=1e-5)
    dark = GREY // 32
    for factor in (16, 256, 257):
        widened = dark.astype(np.uint16) * factor
        np.testing.assert_array_equal(load_image(widened, None), load_image(dark, None))


def test_floats_outside_the_usual_ranges_are_stretched():
    ramp = np.linspace(0, 1, 1200).reshape(30, 40)
    np.testing.assert_allclose(load_image(2 * ramp - 1, None), ramp, atol=1e-3)
    np.testing.assert_allclose(load_image(1.05 * ramp, None), (1.05 * ramp).clip(0, 1), atol=1e-3)


@pytest.mark.parametrize("ink", [0, 255])
def test_shape_on_a_transparent_ground_stays_visible(ink):
    shape = GREY > 128
    expected = load_image(shape if ink else ~shape, None)
    rgba = np.dstack([np.full((30, 40, 3), ink), shape * 255]).astype(np.uint8)
    palette = Image.frombytes("P", (40, 30), shape.astype(np.uint8).tobytes())
    palette.putpalette([ink] * 6)
    for data in (
        pillow(rgba, "PNG"),
        pillow(rgba[..., 2:], "PNG"),
        pillow(palette, "PNG", transparency=0),
        cv2.imencode(".png", rgba.astype(np.uint16) * 257)[1].tobytes(),
    ):
        np.testing.assert_array_equal(decode_image(data, None), expected)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_matches_pillow(file_format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = pillow(RGB, file_format, exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    assert upright.shape[:2] == ((40, 30) if orientation > 4 else (30, 40))
    np.testing.assert_allclose(decode_image(data, 20), load_image(upright, 20), atol=1 / 255)


@pytest.mark.parametrize(("mode", "progressive"), [("L", 0), ("RGB", 1), ("CMYK", 0)])
def test_jpeg_kinds(picture, mode, progressive):
    image = Image.merge("RGB", [picture(), picture(), picture()])
    data = pillow(image.convert(mode), "JPEG", quality=98, progressive=progressive)
    np.testing.assert_allclose(decode_image(data, None), load_image(image, None), atol=0.04)


def test_shrinks_by_area_and_never_enlarges():
    blocks = (GREY / 255).reshape(15, 2, 20, 2).mean(axis=(1, 3))
    np.testing.assert_allclose(load_image(GREY, 20), blocks, atol=1e-6)
    assert load_image(GREY, 300).shape == (30, 40)


@pytest.mark.parametrize(("shape", "shrunk"), [((10, 10), (10, 10)), ((8, 3000), (1, 300))])
def test_black_tiny_and_strip_images(shape, shrunk):
    grey = decode_image(pillow(np.zeros(shape, np.uint8), "JPEG"), 300)
    np.testing.assert_array_equal(grey, np.zeros(shrunk))


@pytest.mark.parametrize(("mode", "size"), [("L", (6000, 8000)), ("RGB", (3601, 4801))])
def test_large_jpeg_is_decoded_at_reduced_size(picture, mode, size):
    small = picture(225, 300)
    data = pillow(small.convert(mode).resize(size[::-1], Image.Resampling.NEAREST), "JPEG")
    pixels, full = decode_pixels(data, 300)
    assert full == size
    assert pixels.shape[:2] == tuple(-(-side // 8) for side in size)
    assert np.abs(decode_image(data, 300) - load_image(small, None)).mean() < 0.01


def test_pixel_limit_is_applied_from_the_header():
    data = pillow(GREY, "PNG")
    header = b"IHDR" + struct.pack(">II", 20000, 20000) + data[24:29]
    data = data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    with pytest.raises(InputError, match="20000x20000 is over the limit of 150 megapixels"):
        decode_image(data, 300)


@pytest.mark.parametrize("form", [*FILES, "JPEG", "GIF"])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_cut_off_files_are_refused(form):
    data = FILES[form](RGB) if form in FILES else pillow(RGB, form)
    for length in (20, len(data) // 2, len(data) * 4 // 5):
        with pytest.raises(InputError, match="damaged or cut-off"):
            decode_image(data[:length], 300)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((3, 20, 20)), r"shape \(3, 20, 20\)"),
        (np.zeros((0, 5)), r"shape \(0, 5\)"),
        (np.full((5, 5), np.nan), "NaN"),
        ("absent.jpg", "absent.jpg: No such file"),
    ],
)
def test_bad_images(image, message):
    with pytest.raises(InputError, match=message):
        load_image(image, 300)


def test_damage_has_the_stated_size_and_is_seeded():
    image = np.full((200, 300), 0.5, np.float32)
    image.flags.writeable = False
    occlusion, noise = Damage(kind="occlusion", level=0.3), Damage(kind="noise", level=0.1)
    assert np.mean(damage_image(image, occlusion, 1) != image) == pytest.approx(0.3, abs=0.01)
    assert damage_image(image, noise, 1).std() == pytest.approx(0.1, rel=0.02)
    for damage in (occlusion, noise):
        first, again, other = (damage_image(image, damage, seed) for seed in (1, 1, 2))
        assert np.array_equal(first, again)
        assert not np.array_equal(first, other)
        none, most = (
            damage_image(image, damage.model_copy(update={"level": level}), 1) for level in (0, 1)
        )
        assert np.array_equal(none, image)
        assert most.dtype == np.float32
        assert 0 <= most.min() < most.max() <= 1
