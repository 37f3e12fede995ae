from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tools.policy.support import PYTHON, delete, get, read, shell, write
from tools.policy import judge, loosens, paths, suggest_rules
from tools.policy.rules import Autonomy, ConfirmRule, PermissionLevel, Policy, Remembered

STRICTNESS = ["allow", "ask", "deny"]


def some(*values):
    return st.lists(st.sampled_from(values), max_size=2).map(tuple)


TOOLS = some("*", "file.*", "file.read", "code.shell", "net.http")
PATHS = some("**", "data", "data/", "data/raw", "*.pem", "out/**", "**/.env", "da?a/*")
DOMAINS = some("*", "example.com", "*.example.com")
COMMANDS = some("*", "ls", "cd", "git status", "git *", "rm -rf")
REMEMBERED = some(
    Remembered("code.shell", "command", "*"),
    Remembered("file.write", "path", "data/"),
    Remembered("file.delete", "tool", "*"),
    Remembered("net.http", "domain", "example.com"),
)
FIELDS = {
    "autonomy": st.sampled_from(Autonomy),
    "level": st.sampled_from(PermissionLevel),
    "allowed_tools": TOOLS,
    "allowed_paths": PATHS,
    "allowed_domains": DOMAINS,
    "allowed_commands": COMMANDS,
    "forbidden_paths": some("data/raw", "*.pem", "**/.env"),
    "read_only_paths": some("data", "out/*.pem"),
    "forbidden_commands": some("git push", "rm -rf"),
    "confirm_rules": st.frozensets(st.sampled_from(ConfirmRule)),
    "remembered": REMEMBERED,
}
policies = st.fixed_dictionaries({}, optional=FIELDS).map(lambda fields: Policy(**fields))
plain_paths = st.lists(st.sampled_from(["data", "raw", "out", ".env", "key.pem"]), min_size=1, max_size=3).map("/".join)
parts = st.sampled_from(["ls", "git status", "git log", "rm -r -f out", "cd data", "ls > out/a", "ls $X", "env ls"])
commands = st.lists(parts, min_size=1, max_size=3).map(" && ".join)
urls = st.sampled_from(["https://example.com", "https://api.example.com/a", "http://example.org"])
file_calls = st.sampled_from([read, write, delete])
calls = st.one_of(
    st.builds(lambda make, path: make(path), file_calls, plain_paths),
    commands.map(shell),
    urls.map(get),
    st.just(PYTHON),
)


@st.composite
def spellings(draw, path):
    detours = st.sampled_from(["", "", "./", "other/../", "a/b/../../", ".//"])
    return "/".join(draw(detours) + name for name in path.split("/")) + draw(st.sampled_from(["", "/", "/.", "/x/.."]))


def strictness(policy, call):
    return STRICTNESS.index(judge(policy, call).outcome)


@given(policies, calls)
def test_a_deny_always_wins(policy, call):
    bans = [{"forbidden_tools": (call.tool,)}]
    bans += [{"forbidden_paths": (*policy.forbidden_paths, path)} for path in call.reads + call.writes]
    bans += [{"read_only_paths": (*policy.read_only_paths, path)} for path in call.writes]
    bans += [{"forbidden_domains": (url.split("/")[2],)} for url in call.urls]
    bans += [{"forbidden_commands": (part.split()[0],)} for part in (call.command or "").split("&&") if part]
    for ban in bans:
        assert judge(replace(policy, **ban), call).outcome == "deny"
        assert judge(replace(policy, parent=Policy(**ban)), call).outcome == "deny"


@given(policies, plain_paths, st.data())
def test_no_spelling_of_a_path_changes_its_verdict(policy, path, data):
    spelled = data.draw(spellings(path))
    for make in (read, write, delete, lambda target: shell(f"ls > {target}")):
        assert judge(policy, make(spelled)) == judge(policy, make(path))


@given(plain_paths, plain_paths, st.data())
def test_no_spelling_of_a_rule_changes_what_it_covers(rule, path, data):
    covers = paths.compiled((data.draw(spellings(rule)),)).covering(path) is not None
    assert covers == f"{path}/".startswith(f"{rule}/")


@given(policies, policies, calls)
def test_a_child_gets_the_stricter_of_two_verdicts(child, parent, call):
    assert strictness(replace(child, parent=parent), call) == max(strictness(child, call), strictness(parent, call))


@settings(max_examples=300)
@given(policies, st.sampled_from(sorted(FIELDS)), st.data(), st.lists(calls, min_size=3, max_size=3))
def test_a_change_that_is_not_called_loosening_allows_nothing_new(old, name, data, tried):
    new = replace(old, **{name: data.draw(FIELDS[name])})
    freed = [call for call in tried if strictness(new, call) == 0 < strictness(old, call)]
    assert loosens(old, new) or not freed


@given(policies, calls)
def test_suggested_rules_settle_the_call_that_they_came_from(policy, call):
    if saved := suggest_rules(policy, call):
        assert judge(replace(policy, remembered=policy.remembered + saved), call).outcome == "allow"


SYNTAX = [
    *"\"'`$(){}[]<>|&;#\\\n\t\0\ud800= ",
    "<<E\n",
    "\nE\n",
    "$(",
    "ls",
    "sh -c ",
    "env ",
    "find ",
    "-exec ",
    "if ",
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(SYNTAX), max_size=15).map("".join))
def test_any_text_gets_a_verdict_and_none_is_allowed_without_a_rule(command):
    assert judge(Policy(), shell(command)).outcome != "allow"
