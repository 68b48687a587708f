"""Scales a picture to what every provider accepts."""

import base64
import io

from agent.messages import Image

FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
SIGNATURES = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")
MAX_EDGE = 1568  # Anthropic scales a longer edge down itself, and others take at least this
MAX_BYTES = 1_000_000  # Bedrock takes 3.75 MB for one image, and Gemini 20 MB for a whole request
MAX_PIXELS = 50_000_000


def is_image(data: bytes) -> bool:
    return data.startswith(SIGNATURES) or (data.startswith(b"RIFF") and data[8:12] == b"WEBP")


def fit_image(data: bytes) -> tuple[Image, str]:
    """A PNG or JPEG within the limits, and its size in words. It blocks. Raises `ValueError`."""
    import PIL.Image  # slow to import
    import PIL.ImageOps

    try:
        with PIL.Image.open(io.BytesIO(data), formats=FORMATS) as original:
            if original.width * original.height > MAX_PIXELS:
                raise PIL.Image.DecompressionBombError
            kind = "JPEG" if original.format in ("JPEG", "MPO") else "PNG"
            picture = PIL.ImageOps.exif_transpose(original)
            if picture.mode == "I;16":  # `convert` would turn all but the darkest greys white
                picture = picture.point(lambda grey: grey / 257)
            picture = picture.convert("RGBA")
    except PIL.Image.DecompressionBombError:
        raise ValueError(f"it has more than {MAX_PIXELS // 10**6} million pixels") from None
    except (OSError, SyntaxError, ValueError):
        raise ValueError("it is damaged, or is not a PNG, JPEG, GIF or WebP") from None
    size = f"{picture.width} x {picture.height} pixels"
    if max(picture.size) > MAX_EDGE:
        picture.thumbnail((MAX_EDGE, MAX_EDGE))
        size += f", scaled to {picture.width} x {picture.height}"
    # Providers disagree on what lies behind a transparent pixel, and black hides a chart's labels.
    flat = PIL.Image.new("RGB", picture.size, "white")
    flat.paste(picture, mask=picture)
    for written, quality in ((kind, 90), ("JPEG", 75), ("JPEG", 30)):
        flat.save(encoded := io.BytesIO(), written, quality=quality)
        if encoded.tell() <= MAX_BYTES:
            break
    return Image(f"image/{written.lower()}", base64.b64encode(encoded.getvalue()).decode()), size
