from hypothesis import given
from hypothesis import strategies as st

from memory.chunking import count_tokens, split_note

LINE = st.sampled_from(["", "  ", "# Title", "## Part", "```", "same"]) | st.text("ab 备\x0c\u2028", max_size=90)
LINES = st.lists(LINE, max_size=30)


@given(LINES, LINES, st.integers(0, 8))
def test_chunks_are_exact_line_ranges_that_cover_the_note(before, after, overlap):
    earlier = [chunk.text for chunk in split_note("\n".join(before), 10) if not chunk.partial]
    lines = [*after[:5], *before, *after[5:]]
    chunks = list(split_note("\n".join(lines), 10, overlap, earlier))
    covered = []
    for chunk in chunks:
        assert count_tokens(chunk.text) <= 10 + overlap
        if chunk.partial:
            pieces = [other.text for other in chunks if other.partial and other.start_line == chunk.start_line]
            assert "".join(pieces) == lines[chunk.start_line - 1]
        else:
            assert chunk.text == "\n".join(lines[chunk.start_line - 1 : chunk.end_line])
        covered += range(chunk.start_line + chunk.overlap, chunk.end_line + 1)
    assert covered == sorted(covered)
    assert set(covered) >= {number for number, line in enumerate(lines, 1) if line.strip()}


def test_a_heading_starts_a_chunk_but_a_comment_in_code_does_not():
    chunks = list(split_note("# Servers\n## Backup\n```sh\n# nightly\nrsync\n```\n## Mail\nPostfix\n", 120))
    assert [(c.heading, c.start_line, c.end_line) for c in chunks] == [
        ("Servers > Backup", 1, 6),
        ("Servers > Mail", 7, 8),
    ]


def test_only_a_real_fence_opens_or_closes_code():
    chunks = split_note("# A\n```make``` builds it\n# B\n```\n```sh\n# comment\n```\n# C\ntext", 120)
    assert [chunk.heading for chunk in chunks] == ["A", "B", "C"]


def test_overlap_repeats_the_last_lines_of_the_chunk_before():
    assert [chunk.text for chunk in split_note("aaa\nbbb\nccc\nddd", 2, 1)] == ["aaa\nbbb", "bbb\nccc\nddd"]
