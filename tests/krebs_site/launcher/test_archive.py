import io
import os
import subprocess
import sys
import tarfile

import pytest

from krebs_site.launcher.archive import add_folder, extract


def test_a_folder_comes_back_with_its_modes_links_and_odd_names(tmp_path):
    source = tmp_path / "source"
    (source / "empty").mkdir(parents=True)
    (source / "scratch").mkdir()
    odd = os.fsdecode(b"caf\xe9 \n" + b"x" * 200)
    (source / odd).write_bytes(b"\0\xff")
    (source / odd).chmod(0o775)
    (source / "outside").symlink_to(tmp_path)
    os.mkfifo(source / "pipe")

    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        add_folder(archive, source, "home", leave_out={source / "scratch"})
    with tarfile.open(tmp_path / "a.tar", "r|") as archive:
        extract(archive, tmp_path)

    copy = tmp_path / "home"
    assert {entry.name for entry in copy.iterdir()} == {"empty", odd, "outside"}
    assert ((copy / odd).read_bytes(), (copy / odd).stat().st_mode & 0o777) == (b"\0\xff", 0o775)
    assert (copy / "outside").readlink() == tmp_path


def test_what_cannot_be_read_is_named_and_the_rest_is_saved(tmp_path):
    script = """
import io, os, pathlib, tarfile
from krebs_site.launcher.archive import add_folder
archive = tarfile.open(fileobj=io.BytesIO(), mode="w")
if os.geteuid() == 0:
    os.setuid(65534)
print(*add_folder(archive, pathlib.Path(), "home", set()), *archive.getnames())
"""
    (tmp_path / "closed").mkdir(mode=0)
    (tmp_path / "locked").touch(mode=0)
    (tmp_path / "open").touch()
    (tmp_path / "open").chmod(0o644)
    tmp_path.chmod(0o755)
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.split() == ["closed", "locked", "home/open"]


@pytest.mark.parametrize("name", ["../escaped", "{outside}/escaped", "link/escaped"])
@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.SYMTYPE])
def test_nothing_is_written_outside_the_destination(tmp_path, name, kind):
    link = tarfile.TarInfo("link")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    escaping = tarfile.TarInfo(name.format(outside=tmp_path))
    escaping.type, escaping.linkname = kind, "anything"
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        archive.addfile(link)
        archive.addfile(escaping)
    content.seek(0)

    with tarfile.open(fileobj=content) as archive, pytest.raises((tarfile.TarError, OSError)):
        extract(archive, tmp_path / "destination")

    assert not os.path.lexists(tmp_path / "escaped")
