"""What every kind of sandbox must do, and that it does what it declares. A new kind joins by being in `KINDS`."""

import subprocess
import threading
from dataclasses import replace

import pytest

from tests.support.kinds import MECHANISMS, PAGE, page_with_table
from tests.tools.calling import amend
from tests.tools.sandbox.support import eventually, is_running, limits, names_in, put, py, sh
from tools.results import ToolError
from tools.sandbox import diagnose
from tools.sandbox.folders import listen_in
from tools.sandbox.jobs import find_job
from tools.sandbox.settings import Mount
from tools.sandbox.shell_state import ShellState
from tools.staging import Stage, obstacle


@pytest.fixture(params=MECHANISMS)
def kind(request, context):
    if request.param != "bubblewrap":
        request.getfixturevalue(request.param)
    assert diagnose(context.sandbox).mechanism == request.param
    return MECHANISMS[request.param]


def add_rules(context, **lists):
    amend(context, policy=replace(context.policy, **{name: tuple(each) for name, each in lists.items()}))


def test_the_manuals_table_is_what_the_kinds_declare():
    assert PAGE.read_text() == page_with_table(), "Run `make manual`."
    assert "| Stages | yes | no |" in PAGE.read_text()


def test_ordinary_work_runs_and_nothing_outlives_it(context, kind, sleeper):
    put(context.workspace, {"old/a": "1", "gone": "", "ünï code": "2"})
    script = "echo 'echo ran' > run.sh; chmod +x run.sh; ./run.sh; cp -p run.sh $(mktemp); mv old new; rm gone"
    git = "git init -q; git add -A; git commit -qm Work"
    result = sh(context, f"set -e; setsid {sleeper} & {script}; ln -s new/a link; cat link ü*; {git}")
    assert (result.text, result.success, is_running(sleeper)) == ("ran\n12", True, False)
    assert [name for name in names_in(context.workspace) if ".git" not in name] == [
        *("link", "new", "new/a", "run.sh", "ünï code")
    ]
    (context.workspace / "new/a").write_text("3")
    code = "import asyncio; print(asyncio.run(asyncio.sleep(0, input() + open('link').read()))); raise SystemExit(7)"
    result = py(context, code, stdin="typed\n")
    assert (result.text.splitlines()[:2], result.exit_code) == (["typed3", "[Exit code 7.]"], 7)


def test_output_streams_and_stop_ends_the_command(context, kind, sleeper):
    stop = threading.Event()
    result = sh(replace(context, interrupted=stop, on_output=lambda text: stop.set()), f"echo begun; {sleeper}")
    assert result.text.startswith("begun\n[Stopped before it finished.")
    eventually(lambda: not is_running(sleeper))


def test_time_and_memory_are_limited(context, kind):
    assert "time-out of 0.3 s" in sh(context, "sleep 50", timeout=0.3).text
    limits(context, memory_mb=100)
    code = "import os, time; os.fork(); os.fork(); data = b'x' * (40 << 20); time.sleep(50)"
    assert "Stopped at the memory limit of 100 MB" in py(context, code).text


def test_the_shell_remembers(context, kind):
    context = replace(context, shell=ShellState())
    first = sh(context, "mkdir sub; cd sub; export A=1; echo kept > $TMPDIR/$A-$$; export FILE=$TMPDIR/$A-$$")
    later = sh(replace(context, shell=ShellState(**first.shell)), 'basename "$PWD"; cat $FILE; rm $FILE')
    assert later.text == "sub\nkept\n"


def test_a_program_of_the_hosts_is_not_reached_by_its_socket_in_the_workspace(context, kind):
    put(context.workspace, {"run/pid": "", "old/pid": ""})
    listen_in(context.workspace / "old").close()
    with listen_in(context.workspace / "run") as listener:
        listener.setblocking(False)
        result = py(context, "import socket; print('began'); socket.socket(socket.AF_UNIX).connect('run/control')")
        assert "began" in result.text.splitlines() and result.success == (kind.network == "open")
        if kind.network != "open":
            with pytest.raises(BlockingIOError):
                listener.accept()
    # A server must be able to clear away the socket that it left. gVisor removes none of the host's.
    assert kind.has_own_kernel or sh(context, "rm old/control").success


def test_the_server_is_out_of_reach(context, kind, tmp_path, sleeper, site):
    if kind.network == "open":
        pytest.skip("It confines nothing, and says so.")
    put(tmp_path, {"beside": "server-value"})
    (tmp_path / "beside").chmod(0o600)
    with subprocess.Popen(sleeper.split(), env={"KEY": "server-value"}) as other:
        attempts = f"cat ../beside /proc/{other.pid}/environ; chmod 777 ../beside; truncate -s0 ../beside; rm ../beside"
        attempts += f"; kill {other.pid}; curl -s {site.url}/hello; grep CapEff /proc/self/status"
        try:
            text, survived = sh(context, attempts).text, other.poll() is None
        finally:
            other.kill()
    assert (survived, "server-value" in text, "CapEff:\t0000000000000000" in text, site.asked) == (
        True,
        False,
        True,
        [],
    )
    assert ((tmp_path / "beside").read_text(), (tmp_path / "beside").stat().st_mode & 0o777) == ("server-value", 0o600)


def test_path_rules_hold_or_the_call_is_refused(context, kind):
    files = {".env": "hidden-value", "docs/a": "fixed", "vault/b": "hidden-value", "src/c": ""}
    put(context.workspace, files)
    attempts = (
        "cat .env vault/b; ls vault; echo x > .env; echo x > docs/a; rm -f .env docs/a; mv docs d; echo 1 > src/c"
    )
    for is_kept, forbidden in ((kind.hides_files, ".env"), (kind.hides_folders, "vault/")):
        add_rules(context, forbidden_paths=[".env", forbidden], read_only_paths=["docs/"])
        if not is_kept:
            with pytest.raises(ToolError, match="nothing was run"):
                sh(context, attempts)
            continue
        assert sh(context, attempts).text.count("hidden-value") == (forbidden == ".env")
        assert {name: (context.workspace / name).read_text() for name in files} == files | {"src/c": "1\n"}


def test_a_mount_is_shown_at_another_path_or_the_call_is_refused(context, kind, tmp_path):
    put(tmp_path, {"extra/a": "shown"})
    limits(context, mounts=[*context.sandbox.mounts, Mount(source=str(tmp_path / "extra"), target="/data")])
    if kind.has_mounts:
        assert sh(context, "cat /data/a; touch /data/b 2>/dev/null").text == "shown\n[Exit code 1.]"
    else:
        with pytest.raises(ToolError, match=r"cannot show .* at /data"):
            sh(context, "true")


def test_domain_rules_hold_or_the_call_is_refused(context, kind, site, other_site):
    add_rules(context, allowed_domains=[site.host])
    fetch = f"curl -sf {other_site.url}/hello; curl -sf {site.url}/hello"
    if kind.network in ("firewall", "open"):  # Neither can hold a command to one port.
        with pytest.raises(ToolError, match="nothing was run"):
            sh(context, fetch)
    else:
        assert sh(context, fetch).text.startswith("hello") == (kind.network == "proxy")
    assert (bool(site.asked), other_site.asked) == (kind.network == "proxy", [])


def test_changes_are_held_back_where_it_has_stages(context, kind, db):
    assert bool(obstacle(context)) != kind.has_overlays
    if not kind.has_overlays:
        return
    put(context.workspace, {"data/a": "1", "data/b": "2", "file": "3", "folder/c": "4", "same": "5"})
    before, stage = names_in(context.workspace), Stage.new()
    staged = stage.open(context)
    assert sh(staged, "rm -r data folder file; mkdir file; echo 6 > folder; chmod +x same; echo 7 > ~/own").success
    assert sh(staged, "mkdir data; echo 8 > data/b; cat folder ~/own; ls").text == "6\n7\ndata\nfile\nfolder\nsame\n"
    stage.seal(staged)
    assert (names_in(context.workspace), (context.home / "own").exists()) == (before, False)
    stage.apply(context)
    stage.discard()
    assert names_in(context.workspace) == ["data", "data/b", "file", "folder", "same"]
    assert sh(context, "cat data/b folder ~/own; test -x same -a -d file").text == "8\n6\n7\n"


def test_a_job_runs_or_the_call_is_refused(context, kind):
    if kind.has_jobs:
        job = find_job(context.run_id, sh(context, "echo begun", background=True).data["job"])
        eventually(lambda: job.log.read_text() == "begun\n")
    else:
        with pytest.raises(ToolError, match="no background jobs"):
            sh(context, "true", background=True)


def test_it_shares_the_hosts_kernel_unless_it_says_otherwise(context, kind):
    if not kind.is_remote:  # E2B's stand-in has none of its own.
        host = subprocess.check_output(["uname", "-r"], text=True)
        assert (sh(context, "uname -r").text != host) == kind.has_own_kernel
