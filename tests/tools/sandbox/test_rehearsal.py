import pytest

from tests.tools.sandbox.support import limits, names_in, put, rules, sh, under
from tools.results import ToolError
from tools.sandbox import rehearsal, rehearse
from tools.sandbox.settings import Mount


@under("bubblewrap", "docker")
def test_it_lists_what_would_change_and_changes_nothing(context, mechanism):
    put(context.workspace, {"notes.txt": "old\n", "gone/a": "a\n", "same": "same\n", "run.sh": "", ".env": "key"})
    rules(context, forbidden_paths=[".env"])
    before = names_in(context.workspace)
    command = f"echo new > {context.workspace}/notes.txt; rm -r gone; echo same > same; chmod +x run.sh; cp .env copy"
    with rehearse(context) as trial:
        assert sh(trial.context, command).success
        changes = {change.path: change for change in trial.changes()}
    assert {path: change.change for path, change in changes.items()} == {
        "copy": "added",
        "gone/a": "deleted",
        "notes.txt": "modified",
        "run.sh": "modified",
    }
    assert changes["notes.txt"].diff.endswith("-old\n+new\n")
    assert "key" not in changes["copy"].diff
    assert names_in(context.workspace) == before
    assert (context.workspace / "notes.txt").read_text() == "old\n"
    assert not trial.context.workspace.exists()


def test_it_has_no_network_no_secrets_and_nothing_that_lasts(context, site, tmp_path):
    put(tmp_path, {"drop/keep": "", "share/keep": ""})
    rules(context, allowed_domains=[site.host])
    limits(context, mounts=[Mount(source=str(tmp_path / "drop"), target="/drop", read_only=False)])
    context.backend = {"kind": "composite", "routes": {"share": {"kind": "filesystem", "root": f"{tmp_path}/share"}}}
    context.secrets = {"TOKEN": "hunter2-value"}
    with rehearse(context) as trial:
        text = sh(trial.context, f"curl -s {site.url}/hello; touch ~/x /drop/x share/x; echo token:$TOKEN.").text
        assert trial.changes() == []
    assert text.count("Read-only file system") == 3
    assert "token:." in text
    assert site.asked == []


def test_a_workspace_that_is_too_large_is_refused(context, monkeypatch):
    monkeypatch.setattr(rehearsal, "MAX_ENTRIES", 1)
    put(context.workspace, {"a": "", "b": ""})
    with pytest.raises(ToolError, match="Only a workspace of up to"), rehearse(context):
        pass
