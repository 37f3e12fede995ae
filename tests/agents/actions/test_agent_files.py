import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.actions import agent_files
from agents.core.errors import Invalid
from agents.policy.drafts import default_document, draft

CLEAN = """\
name: Prüfer
behavior:
  thinking: off
permissions:
  allowed_commands: [yes, 010]
  forbidden_paths:
    - "*.pem"
  allowed_paths:
"""
MEANT = {
    "name": "Prüfer",
    "behavior": {"thinking": "off"},
    "permissions": {"allowed_commands": ["yes", "010"], "forbidden_paths": ["*.pem"]},
}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"# Ours\n\n---\n{CLEAN}\n\n".encode(),
    ],
)
def test_a_file_means_the_same_however_it_was_saved(content):
    assert agent_files.read(content) == MEANT


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("permissions:\n  forbidden_paths: [a]\n  forbidden_paths: [b]", "Line 3 .* forbidden_paths is given twice"),
        ("permissions:\n  forbidden_paths:\n    - *.pem", "Line 3 .* needs quotes"),
        ("skills: &a [x]\ntoolsets: *a", "Line 2 .* anchors are not read"),
        ("behavior:\n\tplanning: true", "Line 2 .* not tabs"),
        (f"```yaml\n{CLEAN}```", "Line 1 .* leave out ```"),
        (CLEAN.replace("name: ", "name:\xa0").encode(), "no-break spaces"),
        ("name: !!python/name:os.getcwd", "Line 1"),
        ("name: !!int x", "tag"),
        ("name: !!timestamp {!!value a: x}", "tag"),
        ("name: " + "[" * 5000, "nested more than 20"),
        ("permisions: {}", "has no 'permisions'"),
        ("version: 3", "reads versions 1 and 2"),
        ("", "is a mapping"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        ("#" * 2_000_001, "at most 2,000,000 bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_with_its_cause(content, cause):
    with pytest.raises(Invalid, match=cause):
        agent_files.read(content)


def test_a_ban_in_curled_quotes_bans_what_it_names():
    file = "permissions:\n  forbidden_paths: [“*.pem”, Ann’s]\n  forbidden_commands:\n    - ‘git push’"
    permissions = draft(default_document(), agent_files.read(file))["permissions"]
    assert (permissions["forbidden_paths"], permissions["forbidden_commands"]) == (["*.pem", "Ann’s"], ["git push"])


@settings(max_examples=150)
@given(st.text() | st.text("-0123456789.e+ \n#:~") | st.sampled_from(["null", "true", "1.5", "-0", "a\n b \n\n"]))
def test_any_text_comes_back_as_it_was_written(text):
    assert agent_files.read(agent_files.dumped({"instructions": text})) == {"instructions": text}
