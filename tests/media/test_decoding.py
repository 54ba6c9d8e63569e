"""Pictures decode to the bytes that transformers gets from Pillow."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps, PngImagePlugin
from support.picture_files import (
    PNG_CHANNELS,
    gif_on_screen,
    jpeg_of_flat_blocks,
    jpeg_segment,
    noise,
    png_chunk,
    png_of,
    saved,
    webp_on_canvas,
)
from transformers.image_transforms import convert_to_rgb


@pytest.fixture
def check(media):
    def same_as_transformers(file):
        expected = convert_to_rgb(ImageOps.exif_transpose(Image.open(io.BytesIO(file))), return_numpy=True)
        np.testing.assert_array_equal(media.decode(file), expected)
        assert media.size(file) == expected.shape[1::-1]

    return same_as_transformers


def samples(depth, color_type):
    return np.random.default_rng(0).integers(0, 2**depth, (13, 19, PNG_CHANNELS[color_type]))


def exif_with(orientation, byte_order=">"):
    exif = Image.Exif()
    exif.endian = byte_order
    exif[ExifTags.Base.ImageDescription] = "a long description " * 100
    exif[ExifTags.Base.Orientation] = orientation
    return exif.tobytes()


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize(
    ("mode", "settings"),
    [
        *[("RGB", {"subsampling": name}) for name in ["4:4:4", "4:2:2", "4:2:0"]],
        ("RGB", {"keep_rgb": True}),
        ("RGB", {"restart_marker_blocks": 2}),
        ("L", {}),
        ("CMYK", {}),
    ],
    ids=str,
)
def test_jpeg(check, mode, settings, progressive):
    check(saved(noise(mode), "JPEG", progressive=progressive, **settings))


def test_jpeg_in_ycck(check):
    file = saved(noise("CMYK"), "JPEG")
    transform = file.index(b"Adobe") + 11
    check(file[:transform] + b"\2" + file[transform + 1 :])


@pytest.mark.parametrize("first", [(1, 2), (4, 1), (3, 1), (4, 2), (1, 4)], ids=str)
def test_jpeg_with_rare_subsampling(check, first):
    check(jpeg_of_flat_blocks((67, 45), [first, (1, 1), (1, 1)]))


def test_jpeg_with_the_harmless_faults_of_cameras(check):
    file = saved(noise(), "JPEG")
    check(file.replace(b"\xff\xda", b"\0\0\0\xff\xda"))
    check(file.replace(b"JFIF\0\1", b"JFIF\0\2"))
    check(file.replace(b"\x03\x11\x00\x3f\x00", b"\x03\x11\x00\x00\x00"))  # a scan's last coefficient is left at 0
    check(file[:-2] + bytes(40) + file[-2:] + b"a video may follow")


def test_jpeg_with_a_second_picture(check):
    check(saved(noise(), "MPO", save_all=True, append_images=[noise(seed=1)]))


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(
    ("color_type", "depth"), [(0, 1), (0, 2), (0, 4), (0, 8), (2, 8), (2, 16), (4, 8), (4, 16), (6, 8), (6, 16)]
)
def test_png(check, color_type, depth, interlaced):
    check(png_of(samples(depth, color_type), depth, color_type, interlaced))


@pytest.mark.parametrize("depth", [1, 2, 4, 8])
@pytest.mark.parametrize("alphas", [b"", b"\xff\0", b"\x40\xc0"])
def test_png_with_a_palette(check, depth, alphas):
    chunks = png_chunk(b"PLTE", noise(size=(2**depth, 1)).tobytes()) + (png_chunk(b"tRNS", alphas) if alphas else b"")
    check(png_of(samples(depth, 3), depth, 3, before=chunks))


@pytest.mark.parametrize("color_type", [0, 2])
def test_png_with_one_transparent_colour(check, color_type):
    pixels = samples(8, color_type)
    check(png_of(pixels, 8, color_type, before=png_chunk(b"tRNS", pixels[0, 0].astype(">u2").tobytes())))


def test_every_value_under_every_alpha(check):
    value, alpha = np.meshgrid(np.arange(256, dtype=np.uint8), np.arange(256, dtype=np.uint8))
    check(saved(Image.fromarray(np.dstack([value, alpha])), "PNG"))


def test_png_gets_no_gamma_correction(check):
    check(png_of(samples(8, 2), before=png_chunk(b"gAMA", struct.pack(">I", 100000))))


def test_grey_of_16_bits_keeps_its_shades(media):
    """Pillow makes all but the darkest 256 values white."""
    pixels = samples(16, 0)
    np.testing.assert_array_equal(media.decode(png_of(pixels, 16, 0)), np.repeat(pixels >> 8, 3, axis=2))


def test_png_text_is_never_inflated_and_may_be_damaged(media):
    pixels = samples(8, 2)
    bombs = png_chunk(b"zTXt", b"Comment\0\0" + zlib.compress(bytes(7_000_000))) * 3000
    long_text = png_chunk(b"tEXt", b"workflow\0" + b"x" * 9_000_000)
    wrong_checksum = png_chunk(b"tEXt", b"a\0b")[:-4] + bytes(4)
    np.testing.assert_array_equal(media.decode(png_of(pixels, before=bombs + long_text + wrong_checksum)), pixels)


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_webp(check, mode, lossless):
    check(saved(noise(mode), "WEBP", lossless=lossless))
    animation = saved(noise(mode), "WEBP", lossless=lossless, save_all=True, append_images=[noise(mode, seed=1)])
    check(animation)
    check(webp_on_canvas(animation, (51, 41), (14, 12)))


@pytest.mark.parametrize("kind", ["GIF", "PNG"])
def test_an_animation_gives_its_first_frame(check, kind):
    check(saved(noise(), kind, save_all=True, append_images=[noise(seed=1)], loop=0, comment="x" * 300))


@pytest.mark.parametrize("interlace", [False, True])
@pytest.mark.parametrize("settings", [{}, {"transparency": 3}, {"include_color_table": True}], ids=str)
def test_gif(check, settings, interlace):
    file = saved(noise().quantize(20), "GIF", interlace=interlace, **settings)
    check(file)
    check(gif_on_screen(file, (60, 50), (7, 5)))
    check(gif_on_screen(file, (10, 10), (7, 5)))


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_exif_turns_a_picture(check, kind, orientation):
    check(saved(noise(size=(70, 9)), kind, exif=exif_with(orientation, "<>"[orientation % 2])))


def test_exif_may_follow_the_pixels_of_a_png(check):
    check(png_of(samples(8, 2), after=png_chunk(b"eXIf", exif_with(6)[6:])))


@pytest.mark.parametrize("exif", [b"", exif_with(3)], ids=["alone", "after exif"])
@pytest.mark.parametrize("xmp", [b'<a tiff:Orientation="6"/>', b"<tiff:Orientation>8</tiff:Orientation>"])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_xmp_turns_a_picture_unless_exif_does(check, kind, xmp, exif):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", xmp)
    check(saved(noise(), kind, xmp=xmp, pnginfo=text, exif=exif))


def test_damaged_or_endless_metadata_does_not_stop_a_picture(media):
    file = saved(noise(), "JPEG")
    segments = jpeg_segment(0xE1, exif_with(6)[:20]) + jpeg_segment(0xE1, b"") * 1_000_000
    np.testing.assert_array_equal(media.decode(file[:2] + segments + file[2:]), media.decode(file))
