"""A file that is damaged, too large or of another format is refused with a sentence, and nothing else is printed."""

import struct
import zlib

import pytest
from support.picture_files import gif_on_screen, jpeg_segment, noise, png_file, saved, webp_on_canvas

ANIMATED = {"save_all": True, "append_images": [noise(seed=1)]}
KINDS = [
    ("JPEG", {}),
    ("JPEG", {"progressive": True}),
    ("PNG", {}),
    ("WebP", {}),
    ("WebP", {"lossless": True}),
    ("WebP", ANIMATED),
    ("GIF", {}),
]


@pytest.mark.parametrize(("kind", "settings"), KINDS)
def test_a_file_that_is_cut_off(media, kind, settings):
    file = saved(noise(), kind, **settings)
    expected = f"The picture is a {kind} file that cannot be read (it ends too early). Save or download it again."
    for length in [14, 100, len(file) // 2, len(file) - 30]:
        assert media.refusal(file[:length]) == expected, length


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_that_lacks_a_piece_is_not_filled_with_grey(media, progressive):
    file = saved(noise(), "JPEG", progressive=progressive)
    assert "(Corrupt JPEG data: premature end of data segment)" in media.refusal(file[:-60] + file[-2:])


def test_a_png_with_a_changed_byte(media):
    file = bytearray(saved(noise(), "PNG"))
    file[200] ^= 1
    assert "a PNG file that cannot be read (IDAT: " in media.refusal(file)


@pytest.mark.parametrize("kind", ["WebP", "GIF"])
def test_pixels_that_were_overwritten(media, kind):
    file = saved(noise(), kind, lossless=True)
    at = 25 if kind == "WebP" else 800
    assert f"a {kind} file that cannot be read" in media.refusal(file[:at] + b"\xff" * 100 + file[at + 100 :])


def test_a_jpeg_with_thousands_of_scans(media):
    file = saved(noise("L"), "JPEG", progressive=True)
    start = file.index(b"\xff\xda")
    # The first scan of the DC coefficients may be repeated if it gives all their bits.
    scan = jpeg_segment(0xDA, bytes([1, 1, 0, 0, 0, 0])) + file[start + 10 : file.index(b"\xff\xc4", start)]
    assert "too many progressive scans" in media.refusal(file[:start] + scan * 5000 + b"\xff\xd9")


def test_a_png_whose_data_goes_on_for_gigabytes(media):
    packer = zlib.compressobj()
    first, more = (packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    assert "far more data than pixels" in media.refusal(png_file((1, 1), first + more * 10_000))


def claiming(kind, size):
    if kind == "PNG":
        return png_file(size, b"")
    if kind == "GIF":
        return gif_on_screen(saved(noise(), kind), size, (0, 0))
    if kind == "WebP":
        return webp_on_canvas(saved(noise(), kind, **ANIMATED), size, (0, 0))
    return saved(noise(), kind).replace(struct.pack(">HH", 29, 37), struct.pack(">HH", size[1], size[0]), 1)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WebP", "GIF"])
def test_the_limit_on_pixels_is_checked_in_the_header(media, kind):
    assert media.size(claiming(kind, (8192, 8192))) == (8192, 8192)
    for command in ["size", "decode"]:
        assert media.refusal(claiming(kind, (8193, 8192)), command) == (
            "The picture has 8193 x 8192 pixels, and the limit is 67108864 in all and 65535 on a side. Scale it down."
        )


def test_a_kind_of_file_that_takes_more_memory_may_have_fewer_pixels(media):
    file = saved(noise(), "JPEG", progressive=True, subsampling=0)
    file = file.replace(struct.pack(">HH", 29, 37), struct.pack(">HH", 8192, 8192), 1)
    assert "which in this kind of file take over 448.0 MiB to decode" in media.refusal(file)


@pytest.mark.parametrize("size", [(1, 65536), (2**31 - 1, 2**31 - 1)])
def test_a_side_that_is_too_long(media, size):
    assert f"has {size[0]} x {size[1]} pixels" in media.refusal(claiming("PNG", size))


@pytest.mark.parametrize("kind", ["AVIF", "BMP", "TIFF", "PDF"])
def test_another_format_is_named(media, kind):
    assert media.refusal(saved(noise(), kind)).endswith(
        f" {kind} file, which samovar does not read. Convert it to JPEG, PNG, WebP or GIF."
    )


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "is a HEIC file"),
        (b"\0\0\0\x18ftypisom\0\0\0\0isomavc1", "is a video"),
        (b'<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"/>', "is an SVG file"),
        (b"<html>Not found</html>", "is not a JPEG, PNG, WebP or GIF file"),
        (b"RIFF", "is not a JPEG, PNG, WebP or GIF file"),
        (b"", "is empty"),
    ],
)
def test_other_files(media, file, words):
    assert f"The picture {words}" in media.refusal(file)
