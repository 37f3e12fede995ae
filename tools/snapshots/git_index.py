"""Git's index also caches file times, so `git status` or an editor rewrites it although nothing was staged."""

import hashlib
import struct

# Past the times, device and inode: the mode. Past the owner and size: the object's id and the flags.
_ENTRY = struct.Struct(">24xI12x20sH")
_EXTENSION = struct.Struct(">4sI")
_HAS_MORE_FLAGS = 0x4000
_CHECKSUM_BYTES = 20


def staged(index: bytes) -> list[object] | None:
    """All that it says but for the cache. None for a form that is not known here."""
    body, checksum = index[:-_CHECKSUM_BYTES], index[-_CHECKSUM_BYTES:]
    if body[:8] not in (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3") or checksum != hashlib.sha1(body).digest():
        return None
    entries: list[object] = []
    position = 12
    try:
        for _ in range(int.from_bytes(body[8:12])):
            mode, blob, flags = _ENTRY.unpack_from(body, position)
            start = position + _ENTRY.size
            end = body.index(b"\0", start + (2 if flags & _HAS_MORE_FLAGS else 0))
            entries.append((mode, blob, flags, body[start:end]))
            position += (end - position) // 8 * 8 + 8
        while position < len(body):
            name, size = _EXTENSION.unpack_from(body, position)
            # One in lower case changes what the entries mean.
            if not name[:1].isupper():
                return None
            start, position = position, position + _EXTENSION.size + size
            # These name objects, which an undo may remove.
            if name in (b"TREE", b"REUC"):
                entries.append(body[start:position])
    except (struct.error, ValueError):
        return None
    return entries
