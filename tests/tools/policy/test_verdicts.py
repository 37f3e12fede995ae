from dataclasses import replace

import pytest

from tests.tools.policy.support import PYTHON, delete, get, outcome, policy, read, rules, shell, write
from tools.policy import judge, may_use
from tools.policy.rules import Autonomy, Call, ConfirmRule, Remembered, Risk

EVERY_LEVEL = pytest.mark.parametrize("autonomy", Autonomy)


@pytest.mark.parametrize(
    ("autonomy", "expected"),
    [
        ("manual", "ask ask ask ask ask"),
        ("semi_autonomous", "allow allow allow ask ask"),
        ("autonomous", "ask ask ask ask ask"),
        ("fully_autonomous", "allow allow allow allow allow"),
    ],
)
def test_with_no_lists_the_autonomy_level_decides(autonomy, expected):
    calls = [read("a"), write("a"), PYTHON, delete("a"), shell("ls")]
    assert [outcome(call, autonomy=autonomy) for call in calls] == expected.split()


@EVERY_LEVEL
@pytest.mark.parametrize(
    ("call", "name", "pattern"),
    [
        (read("a"), "forbidden_tools", "file.*"),
        (read("a"), "forbidden_tools", "FILE_READ"),
        (read("config/.env"), "forbidden_paths", "**/.env"),
        (read("keys/deep/server.pem"), "forbidden_paths", "*.pem"),
        (write("data/a.csv"), "read_only_paths", "data/"),
        (delete("data"), "read_only_paths", "data/raw"),
        (shell("cd data && echo > a.csv"), "read_only_paths", "data"),
        (shell("wc < .env"), "forbidden_paths", ".env"),
        (shell("ls", cwd="private"), "forbidden_paths", "private"),
        (get("https://api.example.com/x"), "forbidden_domains", "example.com"),
        (shell("git push origin"), "forbidden_commands", "git push"),
    ],
)
def test_a_deny_list_denies_at_every_level_and_names_its_rule(autonomy, call, name, pattern):
    verdict = judge(policy(autonomy=autonomy, level="admin", **{name: [pattern]}), call)
    assert (verdict.outcome, verdict.reasons[0].rule) == ("deny", f"{name}: {pattern}")


@pytest.mark.parametrize("path", ["data2/a", "other/data", "datafile"])
def test_a_path_rule_covers_whole_names_from_the_root(path):
    assert outcome(read(path), forbidden_paths=["data"]) == "allow"


def test_a_read_only_path_can_be_read():
    assert outcome(read("data/a.csv"), read_only_paths=["data/"]) == "allow"


@pytest.mark.parametrize("call", [read("/etc/hostname"), read("a/../../b"), write(".."), delete(".")])
def test_no_policy_reaches_outside_the_workspace_or_removes_it(call):
    assert outcome(call, autonomy="fully_autonomous", level="admin", allowed_paths=["**"]) == "deny"


def test_basic_has_the_safe_tools_and_changes_nothing():
    calls = [read("a"), write("a"), PYTHON, shell("ls"), replace(write("a"), risk=Risk.SAFE)]
    assert [outcome(call, level="basic") for call in calls] == ["allow", "deny", "deny", "deny", "deny"]


@pytest.mark.parametrize(
    ("call", "lists"),
    [
        (read("a"), {"allowed_tools": ["net.*"]}),
        (read("src/a"), {"allowed_paths": ["data/"]}),
        (get("https://example.org"), {"allowed_domains": ["example.com"]}),
        (get("https://example.org"), {}),
        (shell("pwd"), {"allowed_commands": ["ls"]}),
        (replace(PYTHON, always_confirm=True), {"allowed_tools": ["*"]}),
        (PYTHON, {"two_person_tools": ["code.*"]}),
    ],
)
def test_what_needs_a_person_asks_and_is_denied_where_nobody_is_asked(call, lists):
    assert [outcome(call, autonomy=level, **lists) for level in Autonomy] == ["ask", "ask", "ask", "deny"]


def test_a_folder_on_the_way_to_an_allowed_path_can_be_read_but_not_written():
    assert outcome(read("data"), allowed_paths=["data/public"]) == "allow"
    assert outcome(write("data"), allowed_paths=["data/public"]) == "ask"


def test_autonomous_allows_what_a_list_covers():
    assert outcome(write("out/a"), autonomy="autonomous", allowed_paths=["out"]) == "allow"
    assert outcome(PYTHON, autonomy="autonomous", allowed_tools=["code.*"]) == "allow"
    assert outcome(PYTHON, autonomy="autonomous", allowed_paths=["**"]) == "ask"


def test_allowed_tools_alone_never_covers_a_command():
    assert outcome(shell("ls"), autonomy="autonomous", allowed_tools=["*"], confirm_rules=frozenset()) == "ask"


def test_turning_dangerous_ops_off_lifts_its_question():
    assert outcome(shell("make"), confirm_rules=frozenset()) == "allow"


@pytest.mark.parametrize(
    ("rule", "call"),
    [
        ("file_write", write("a")),
        ("file_write", shell("ls > a")),
        ("network_request", get("https://example.com")),
        ("code_execution", PYTHON),
        ("code_execution", Call("dev.test", "run_tests", Risk.SAFE)),
        ("resource_usage", replace(read("a"), resource_share=0.81)),
    ],
)
def test_a_confirm_rule_adds_a_question_at_the_middle_levels_only(rule, call):
    fields = {"confirm_rules": frozenset({ConfirmRule(rule)}), "allowed_domains": ["example.com"]}
    assert rules(call, **fields) == [f"confirm_rules: {rule}"]
    assert f"confirm_rules: {rule}" in rules(call, autonomy="autonomous", **fields)
    assert outcome(call, autonomy="fully_autonomous", **fields) == "allow"
    assert outcome(read("a"), **fields) == "allow"


def test_a_remembered_rule_lifts_neither_a_deny_nor_manual_nor_two_people():
    saved = {"remembered": [Remembered("code.shell", "command", "make")]}
    assert outcome(shell("make"), **saved) == "allow"
    assert outcome(shell("make"), autonomy="fully_autonomous", allowed_commands=["ls"], **saved) == "allow"
    assert outcome(shell("make"), forbidden_commands=["make"], **saved) == "deny"
    assert outcome(shell("make"), autonomy="manual", **saved) == "ask"
    verdict = judge(policy(two_person_tools=["code.shell"], **saved), shell("make"))
    assert (verdict.outcome, verdict.approvals) == ("ask", 2)


def test_a_remembered_rule_covers_only_its_tool():
    saved = {"remembered": [Remembered("file.write", "path", "out/")], "allowed_paths": ["data"]}
    assert (outcome(write("out/a"), **saved), outcome(delete("out/a"), **saved)) == ("allow", "ask")


def test_a_child_may_do_only_what_its_parent_may_too():
    child = policy(autonomy="fully_autonomous", parent=policy(read_only_paths=["data"]))
    assert [judge(child, call).outcome for call in (write("a"), write("data/a"), shell("ls"))] == [
        "allow",
        "deny",
        "ask",
    ]


@pytest.mark.parametrize(
    ("fields", "offered"),
    [
        ({}, True),
        ({"allowed_tools": ["net.*"]}, True),
        ({"allowed_tools": ["net.*"], "autonomy": "fully_autonomous"}, False),
        ({"forbidden_tools": ["code.*"]}, False),
        ({"level": "basic"}, False),
        ({"parent": policy(level="basic")}, False),
    ],
)
def test_a_tool_is_offered_when_some_call_of_it_could_run(fields, offered):
    assert may_use(policy(**fields), "code.python", Risk.MEDIUM) is offered
