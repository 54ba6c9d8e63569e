"""Makes pictures' files, including kinds that Pillow reads but does not write."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

# For each pass of an interlaced PNG file: its first column and line, and the steps between them.
ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type


def noise(mode="RGB", size=(37, 29), seed=0):
    bands = Image.getmodebands(mode)
    return Image.frombytes(mode, size, np.random.default_rng(seed).bytes(size[0] * size[1] * bands))


def saved(picture, kind, **settings):
    file = io.BytesIO()
    picture.save(file, kind, **settings)
    return file.getvalue()


def png_chunk(kind, data=b""):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_file(size, data, depth=8, color_type=2, interlaced=False, before=b"", after=b""):
    """`data` is the compressed pixels, and `before` and `after` are the chunks around them."""
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", *size, depth, color_type, 0, 0, interlaced))
    return b"\x89PNG\r\n\x1a\n" + header + before + png_chunk(b"IDAT", data) + after + png_chunk(b"IEND")


def png_of(samples, depth=8, color_type=2, interlaced=False, **chunks):
    """`samples` has the shape [line, column, channel]."""

    def packed(line):
        bits = (line.reshape(-1, 1) >> np.arange(depth - 1, -1, -1)) & 1
        return b"\0" + np.packbits(bits.astype(np.uint8)).tobytes()

    passes = [samples[y::down, x::across] for x, y, across, down in ADAM7] if interlaced else [samples]
    data = b"".join(packed(line) for part in passes if part.size for line in part)
    return png_file(samples.shape[1::-1], zlib.compress(data), depth, color_type, interlaced, **chunks)


def jpeg_segment(marker, data):
    return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data


def jpeg_of_flat_blocks(size, factors):
    """A baseline file whose components have the given sampling factors, and flat blocks of random values."""
    widest, tallest = np.max(factors, axis=0)
    units = -(-size[0] // (8 * widest)) * -(-size[1] // (8 * tallest))
    blocks = units * sum(across * down for across, down in factors)
    # Each table has the one code 0: for "a difference of 3 bits follows", and for "the block ends".
    bits = "".join(f"0{step:03b}0" for step in np.random.default_rng(0).integers(0, 8, blocks))
    bits += "1" * (-len(bits) % 8)
    frame = struct.pack(">BHHB", 8, size[1], size[0], 3)
    frame += b"".join(bytes([index + 1, across * 16 + down, 0]) for index, (across, down) in enumerate(factors))
    one_code = bytes([1] + [0] * 15)
    return b"".join(
        [
            b"\xff\xd8",
            jpeg_segment(0xDB, bytes([0] + [12] * 64)),
            jpeg_segment(0xC0, frame),
            jpeg_segment(0xC4, b"\x00" + one_code + b"\x03" + b"\x10" + one_code + b"\x00"),
            jpeg_segment(0xDA, bytes([3, 1, 0, 2, 0, 3, 0, 0, 63, 0])),
            int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0"),
            b"\xff\xd9",
        ]
    )


def gif_on_screen(file, screen, corner):
    """Gives a GIF file of Pillow's another screen, and moves the first frame's corner."""
    frame = file.index(b",\0\0\0\0" + file[6:10]) + 1
    return file[:6] + struct.pack("<HH", *screen) + file[10:frame] + struct.pack("<HH", *corner) + file[frame + 4 :]


def webp_on_canvas(file, canvas, corner):
    """Gives an animated WebP file another canvas, and moves the first frame's corner, whose coordinates are even."""

    def pair(numbers):
        return b"".join(number.to_bytes(3, "little") for number in numbers)

    frame = file.index(b"ANMF") + 8
    canvas, corner = pair(side - 1 for side in canvas), pair(offset // 2 for offset in corner)
    return file[:24] + canvas + file[30:frame] + corner + file[frame + 6 :]
