"""Pictures, made fit for a model. One that a provider refuses would fail every later request of the session."""

import base64
import io

import PIL.Image
import PIL.ImageOps

from tools.results import Image, ToolError

MAX_SIDE = 1568
MAX_PIXELS = 64_000_000
MAX_LOSSLESS_BYTES = 1_000_000


def picture(path: str, content: bytes) -> tuple[Image, str]:
    """The picture, scaled down if need be, and its own size in words."""
    try:
        opened = PIL.Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "GIF", "WEBP"))
        size = f"{opened.width} × {opened.height} pixels"
        if opened.width * opened.height > MAX_PIXELS:
            raise ToolError(f"{path} is too large to show ({size}). Scale it down with a script.")
        opened.thumbnail((MAX_SIDE, MAX_SIDE))
        upright = PIL.ImageOps.exif_transpose(opened).convert("RGBA")
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError):
        raise ToolError(f"{path} is damaged, or is not a PNG, JPEG, GIF or WebP picture.") from None
    for kind, image in (("png", upright), ("jpeg", upright.convert("RGB"))):
        image.save(encoded := io.BytesIO(), kind)
        if encoded.tell() <= MAX_LOSSLESS_BYTES:
            break
    return Image(f"image/{kind}", base64.b64encode(encoded.getvalue()).decode()), size
