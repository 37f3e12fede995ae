import os
import random
import shutil

import pytest

from memory import folder, index
from memory.folder import folder_problem
from memory.keywords import match
from memory.models import Memory, PostingBlock
from memory.upkeep import sync_now
from tests.memory.helpers import fill, find, paths, write


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_note_is_the_same_however_it_was_saved(memory, start, line_end):
    fill(memory, {"Deploy.MD": start + line_end.join(["# Staging", "Port 8443", "", "# Mail", "Postfix", ""])})
    [hit] = find(memory, "staging")
    assert (hit.path, hit.start_line, hit.end_line, hit.text) == ("Deploy.MD", 1, 2, "# Staging\nPort 8443")


def test_one_huge_line_is_one_result_with_a_short_excerpt(memory):
    line = "hay " * 20_000 + "needle " + "straw " * 20_000 + "needle"
    fill(memory, {"log.md": f"first\n{line}\nlast\n"})
    [hit] = find(memory, "needle")
    assert (hit.start_line, hit.end_line, hit.text) == (2, 2, line)
    assert "needle" in hit.excerpt
    assert len(hit.excerpt) <= 480


def test_what_cannot_be_read_is_listed_with_its_reason_and_stops_nothing(memory, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "MAX_NOTE_BYTES", 100)
    (tmp_path / "private.md").write_text("walrus outside")
    (memory.root / "link.md").symlink_to(tmp_path / "private.md")
    (memory.root / "dangling.md").symlink_to("nowhere.md")
    os.mkfifo(memory.root / "pipe.md")
    files = {"utf16.md": "walrus".encode("utf-16"), "big.md": "walrus " * 50, "caf\udce9.md": "walrus"}
    fill(memory, files | {"good.md": "walrus\0", ".git/hidden.md": "walrus", "other.txt": "walrus"})
    sync_now(memory)

    assert paths(memory, "walrus") == ["good.md"]
    problems = dict(memory.files.exclude(problem="").values_list("path", "problem"))
    reasons = {
        "link.md": "leads out",
        "dangling.md": "No such file",
        "pipe.md": "regular file",
        "utf16.md": "UTF-8",
        "big.md": "at most",
        "caf\ufffd.md": "name",
    }
    assert problems.keys() == reasons.keys()
    assert all(reasons[path] in problem for path, problem in problems.items())

    shutil.rmtree(memory.root)
    fill(memory, {"utf16.md": "walrus"})
    assert list(memory.files.values_list("path", "problem")) == [("utf16.md", "")]


def test_an_unreachable_folder_is_a_problem_and_keeps_its_index(memory, tmp_path):
    fill(memory, {"a.md": "walrus"})
    memory.root.rename(tmp_path / "away")
    index.index_note(memory, "a.md")
    sync_now(memory)
    assert "cannot be reached" in folder_problem(memory)
    assert memory.scan_problem == folder_problem(memory)
    assert not memory.indexing
    assert paths(memory, "walrus") == ["a.md"]

    (tmp_path / "away").rename(memory.root)
    sync_now(memory)
    assert (folder_problem(memory), memory.scan_problem) == (None, "")


def test_a_managed_memory_needs_no_folder_before_its_first_note(db):
    assert folder_problem(Memory.objects.create(name="New")) is None


def test_changed_chunk_settings_cut_the_notes_again(memory, settings):
    settings.KREBS_CHUNK_TOKENS = 120
    fill(memory, {"a.md": "a line of some length\n" * 20})
    assert memory.chunk_count == 1
    settings.KREBS_CHUNK_TOKENS = 30
    sync_now(memory)
    assert memory.chunk_count == 4


def test_indexing_that_was_cut_short_is_finished_by_the_next_scan(memory, monkeypatch):
    fill(memory, {"a.md": "walrus"})
    write(memory, {"a.md": "narwhal"})
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("memory.keywords.remove_postings", lambda *_: 1 / 0)
        sync_now(memory)
    sync_now(memory)
    assert (paths(memory, "walrus"), paths(memory, "narwhal"), memory.chunk_count) == ([], ["a.md"], 1)


def test_the_index_follows_any_series_of_edits(memory, settings):
    settings.KREBS_CHUNK_TOKENS, settings.KREBS_CHUNK_OVERLAP_TOKENS = 8, 3
    chance, words, lines = random.Random(1), ["ant", "bee", "cat", "dog", "elk"], []
    for _ in range(40):
        at = chance.randint(0, len(lines))
        new = [chance.choice(["", "", "# "]) + " ".join(chance.choices(words, k=chance.randint(0, 4))) for _ in "123"]
        lines[at : at + chance.randint(0, 3)] = new
        fill(memory, {"n.md": "\n".join(lines)})
        chunks = list(memory.chunks.order_by("id"))
        assert all(c.text == "\n".join(lines[c.start_line - 1 : c.end_line]) for c in chunks)
        assert memory.chunk_count == len(chunks)
        for word in words:
            assert match(memory, [word]).ids.tolist() == [c.id for c in chunks if word in c.text + c.heading]

    (memory.root / "n.md").unlink()
    sync_now(memory)
    assert (memory.file_count, memory.chunk_count, memory.term_count, PostingBlock.objects.count()) == (0, 0, 0, 0)
