"""Cuts a note into chunks of whole lines."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
FENCE = re.compile(r"\s*(`{3,}(?!.*`)|~{3,})(.*)")
# The line under the heading of a note that `memory.notes.save_note` added.
SAVED = re.compile(r"_Saved \d{4}-\d\d-\d\d .*_")
MAX_HEADING_LENGTH = 100
BYTES_A_TOKEN = 4


@dataclass(frozen=True)
class Passage:
    position: int
    start_line: int
    end_line: int
    text: str
    heading: str
    overlap: int = 0
    partial: bool = False


def count_tokens(text: str) -> float:
    """An estimate that needs no tokenizer. Bytes, since a Chinese character costs about as much as a short word."""
    return len(text.encode()) / BYTES_A_TOKEN


def split_note(text: str, size: int, overlap: int = 0, earlier: Iterable[str] = ()) -> Iterator[Passage]:
    """`earlier` holds the note's chunks before an edit, without overlap.

    Those that are still there are cut the same way, or a longer line would move every boundary after it.
    """
    lines = text.split("\n")
    known = KnownChunks(earlier)
    position = 0
    for heading, first, last in sections(lines):
        position += 1
        for start, end in spans(lines, first, last, size, known):
            if count_tokens(lines[start]) > size:
                for piece in pieces(lines[start], size):
                    position += 1
                    yield Passage(position, start + 1, end, piece, heading, partial=True)
                continue
            lead, room = start, float(overlap)
            while lead > first and (room := room - count_tokens(lines[lead - 1] + "\n")) >= 0:
                lead -= 1
            position += 1
            yield Passage(position, lead + 1, end, "\n".join(lines[lead:end]), heading, overlap=start - lead)


class KnownChunks:
    def __init__(self, texts: Iterable[str]) -> None:
        self.texts = set(texts)
        self.lengths: dict[str, set[int]] = defaultdict(set)
        for text in self.texts:
            self.lengths[text.partition("\n")[0]].add(text.count("\n") + 1)

    def end_of(self, lines: list[str], start: int, last: int) -> int | None:
        """Where the longest known chunk that begins on this line ends."""
        ends = (start + length for length in self.lengths.get(lines[start], ()))
        return max((end for end in ends if end <= last and "\n".join(lines[start:end]) in self.texts), default=None)


def sections(lines: list[str]) -> Iterator[tuple[str, int, int]]:
    """The range of lines under each heading, with the headings above it. A heading with no text joins the next."""
    trail: dict[int, str] = {}
    first, has_text, fence = 0, False, ""
    for number, (line, below) in enumerate(pairwise([*lines, ""])):
        heading = HEADING.match(line)
        # A saved note stands alone, whatever headings or open fence the one before it held.
        is_saved = bool(heading and SAVED.match(below))
        if is_saved:
            fence = ""
        elif (mark := FENCE.match(line)) and mark[1].startswith(fence) and not (fence and mark[2].strip()):
            fence = "" if fence else mark[1]
        if heading and not fence:
            if has_text:
                yield " > ".join(trail.values()), first, number
                first, has_text = number, False
            trail = {level: title for level, title in trail.items() if level < len(heading[1]) and not is_saved}
            trail[len(heading[1])] = heading[2][:MAX_HEADING_LENGTH].rstrip()
        elif line.strip():
            has_text = True
    yield " > ".join(trail.values()), first, len(lines)


def spans(lines: list[str], start: int, last: int, size: int, known: KnownChunks) -> Iterator[tuple[int, int]]:
    """Ranges that fit `size`, or hold a single line. None begins or ends on a blank line."""
    while start < last:
        if not lines[start].strip():
            start += 1
            continue
        end = known.end_of(lines, start, last)
        if end is None:
            end, used = start + 1, count_tokens(lines[start])
            while end < last and (used := used + count_tokens(lines[end] + "\n")) <= size:
                if known.end_of(lines, end, last):
                    break
                end += 1
            while not lines[end - 1].strip():
                end -= 1
        yield start, end
        start = end


def pieces(line: str, size: int) -> Iterator[str]:
    """Parts that join to the line again, cut after a space where there is one."""
    start, limit = 0, size * BYTES_A_TOKEN
    while start < len(line):
        piece = line[start : start + limit].encode()[:limit].decode(errors="ignore")
        if start + len(piece) < len(line) and (space := piece.rfind(" ")) > len(piece) // 2:
            piece = piece[: space + 1]
        yield piece
        start += len(piece)
