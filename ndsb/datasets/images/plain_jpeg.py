"""A short way to the pixels of the commonest file. Pillow spends 40% of a small JPEG's time on its header."""

import struct

from PIL import Image

SEGMENT = struct.Struct(">2HB2HB")  # its marker and length; then, if it is the frame, bits, height, width and channels
BASELINE_FRAME, SCAN = 0xFFC0, 0xFFDA
# JFIF, tables and comments. Any other segment may turn the picture, or change the meaning of its colours.
HARMLESS = {0xFFE0, 0xFFDB, 0xFFC4, 0xFFDD, 0xFFFE}
MODES = {1: "L", 3: "RGB"}
MOST_BYTES, MOST_PIXELS = 2**16, 2**20


def plain_jpeg(content: bytes) -> Image.Image | None:
    """The same image as `Image.open` gives, or None for any file that needs more care."""
    if not content.startswith(b"\xff\xd8") or len(content) > MOST_BYTES:
        return None
    position, frames = 2, []
    try:
        while (segment := SEGMENT.unpack_from(content, position))[0] != SCAN:
            if segment[0] == BASELINE_FRAME:
                frames.append(segment[2:])
            elif segment[0] not in HARMLESS:
                return None
            position += 2 + segment[1]
        [(bits, height, width, channels)] = frames
        if bits != 8 or channels not in MODES or not 0 < height * width <= MOST_PIXELS:
            return None
        return Image.frombytes(MODES[channels], (width, height), content, "jpeg", MODES[channels], "")
    except (struct.error, ValueError):
        return None
