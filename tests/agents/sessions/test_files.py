import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.actions.sessions import import_session, update_session
from agents.core.errors import Conflict, Invalid
from agents.core.messages import Picture, ToolCall, ToolReturn
from agents.models import Session
from agents.sessions import front_matter, markdown
from agents.sessions.transcript import Said, transcript
from tests.support.runs import results_read
from tests.support.scripted_model import call

TYPESCRIPT = Path(__file__).with_name("typescript_krebs.md").read_bytes()
AWKWARD = st.lists(
    st.sampled_from(
        [
            *("## user", "## assistant ", "## system", "### tool_calls", "[]", "---", "```", "&#35;", "&", "\\", "#"),
            *("\n", "\n", "\r", " ", "\t", "\x85", "\u2028", "\ufeff", '{"toolCallId": "a", "result": "x"}', "off"),
        ]
    )
    | st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=3),
    max_size=8,
).map("".join)


def exported(session):
    return "".join(markdown.export_session(session)).encode()


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(["user", "assistant", "system", "calls"]), AWKWARD), max_size=5), AWKWARD)
def test_whatever_messages_and_metadata_contain_comes_back(turns, note):
    messages = [Said(role, text) for role, text in turns]
    for number, said in enumerate(messages):
        if said.role == "calls":
            said.role = "assistant"
            said.calls = [ToolCall(f"c{number}", said.text, {said.text: [said.text]})]
            said.results = [ToolReturn(f"c{number}", said.text, True, (Picture("image/png", "AAAA"),))]
    head = front_matter.write(Session(key="007", metadata={note: note}))

    file = markdown.parse(
        "".join([head, *(line for said in messages for line in markdown.write_message(said))]).encode()
    )

    assert (file.messages, file.metadata, file.fields["sessionKey"]) == (messages, {note: note}, "007")


def test_a_real_session_moves_to_another_agent_and_goes_on(admin, agent, make_agent, perform, model_server):
    write = call("file.write", path="a.md", content="## user\nhi")
    run = perform(agent, [write, call("file.read", path="none")], "## assistant\nWritten.", session="user:7")
    choices = {"title": "Moved", "thinking_level": "off", "model_override": "anthropic/scripted", "metadata": {"n": 1}}
    original = update_session(admin, run.session, **choices)
    read_at_first = results_read(model_server)

    copy = import_session(admin, make_agent(), exported(original))

    assert list(transcript(copy)) == list(transcript(original))
    for name in ("key", "model", "input_tokens", "output_tokens", *choices):
        assert getattr(copy, name) == getattr(original, name)
    assert perform(copy.agent, "Going on.", session="user:7").result == "Going on."
    assert results_read(model_server) == read_at_first
    assert len(read_at_first) == 2


def test_a_file_of_the_typescript_krebs_imports_and_goes_on(admin, agent, perform, model_server):
    session = import_session(admin, agent, TYPESCRIPT)

    assert (session.key, session.model, session.total_tokens) == ("user:123", "deepseek/deepseek-chat", 1540)
    assert (session.thinking_level, session.metadata) == ("off", {"origin": {"label": "Café"}, "verboseLevel": "on"})
    assert b"createdAt: 1767225600123\n" in exported(session)
    system, _, looking, answer = transcript(session)
    assert (system.role, looking.text) == ("system", "I will look.")
    assert [(c.name, result.failed) for c, result in looking.exchanges] == [("read_file", False), ("bash", True)]
    assert answer.text.endswith("## Summary\nThis heading is text.")
    assert perform(agent, "More.", session=session).status == "completed"
    assert results_read(model_server)[0] == "Buy oat milk"


def test_calls_without_results_and_results_without_calls_still_make_a_sound_conversation(
    admin, agent, perform, model_server
):
    asks = "## assistant\n### tool_calls\n" + json.dumps([{"id": "same", "name": "x.y", "arguments": '{"a": 1}'}] * 2)
    stray = '{"toolCallId": "gone", "result": "late"}'
    text = f'## user\nGo\n{asks}\n## user\n{{"toolCallId": "same", "result": "one"}}\n## user\n{stray}\n{asks}'
    session = import_session(admin, agent, text.encode())

    assert perform(agent, "Fine.", session=session).result == "Fine."
    assert results_read(model_server) == ["one", *["No result of this call was recorded."] * 3]
    messages = list(transcript(session))
    assert len({c.id for said in messages for c in said.calls}) == 4
    assert (messages[1].calls[0].arguments, messages[2].text) == ({"a": 1}, stray)


def test_compaction_never_parts_an_imported_call_from_its_result(admin, make_agent, perform, model_server):
    agent = make_agent(behavior={"context_window": 8000}, toolsets=[])
    said = [
        Said("assistant", "", [ToolCall(f"c{n}", "t", {})], [ToolReturn(f"c{n}", "word " * 600)]) for n in range(20)
    ]
    text = "## user\nGo\n" + "".join(line for each in said for line in markdown.write_message(each))
    session = import_session(admin, agent, text.encode())

    assert perform(agent, "Fine.", session=session).result == "Fine."
    assert 0 < len(results_read(model_server)) < 20
    assert len(list(transcript(session))) == 23


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + TYPESCRIPT.replace(b"\n", b"\r\n"),
        b"\n\n" + TYPESCRIPT.replace(b"## user\n", b"## user  \n\n\n").replace(b"sessionKey", b"SessionKey"),
        TYPESCRIPT.replace(b"\n[\n", b"\n```json\n[\n").replace(b"\n]\n", b"\n]\n```\n"),
        TYPESCRIPT.replace(b'{"toolCallId":"call_0"', b'```json\n{"toolCallId":"call_0"').replace(
            b'milk"}', b'milk"}\n```'
        ),
        TYPESCRIPT.replace(b"sessionKey", b"session_key").replace(b"inputTokens", b"Input tokens"),
    ],
    ids=["windows", "loose", "fenced", "fenced result", "other spellings"],
)
def test_a_file_as_people_save_it_reads_the_same(saved):
    assert markdown.parse(saved) == markdown.parse(TYPESCRIPT)


def test_a_taken_key_is_never_overwritten(admin, agent):
    first, second = import_session(admin, agent, TYPESCRIPT), import_session(admin, agent, TYPESCRIPT)

    assert (second.key != first.key, second.metadata["sessionKey"]) == (True, "user:123")
    with pytest.raises(Conflict):
        import_session(admin, agent, TYPESCRIPT, key="USER:123")


def test_a_bad_file_names_its_fault_and_stores_nothing(admin, agent):
    deep = b'## assistant\n### tool_calls\n[{"name": "a", "arguments": {"a": ' + b"[" * 400 + b"]" * 400 + b"}}]"
    for content, fault in [
        (b"", "no line '## user'"),
        (TYPESCRIPT.decode().encode("utf-16"), "not UTF-8"),
        (b"## User\nhi\n## assistant\nhello", "as '## user'"),
        (TYPESCRIPT.replace(b"Caf\xc3\xa9\n---", b"x"), "between two lines"),
        (TYPESCRIPT.replace(b"model: deepseek-chat", b"model: a: b"), "Line 7"),
        (TYPESCRIPT.replace(b"1767225600123", b"01/02/2026"), "createdAt"),
        (TYPESCRIPT.replace(b"1200", b"-5"), "inputTokens"),
        (TYPESCRIPT.replace(b'"call_1",\n', b'"call_1"\n'), "on line 23"),
        (b"---\na: &a [1]\nb: [*a, *a]\n---\n## user\nhi", "anchor"),
        (b"---\n- a\n---\n## user\nhi", "lines of the form"),
        (b"---\na: 2026-13-45\n---\n## user\nhi", "Line 2: .* is no timestamp"),
        (b"---\na: !!bool perhaps\n---\n## user\nhi", "Line 2: .* is no bool"),
        (b"---\na: !!timestamp soon\n---\n## user\nhi", "Line 2: .* is no timestamp"),
        (b"---\na: !!timestamp {=: x}\n---\n## user\nhi", "Line 2: .* is no timestamp"),
        (b"---\na: !!int ''\n---\n## user\nhi", "Line 2: .* is no int"),
        (b"## assistant\n### tool_calls\n[1]", "each needs an id"),
        (b"x" * (front_matter.LARGEST + 1), "before the first message"),
        (b"## user\nhi\n" * (markdown.MOST_MESSAGES + 1), "at most .* messages"),
        (bytes(markdown.LARGEST_FILE + 1), "at most .* MB"),
        (deep, "nested too deeply"),
    ]:
        with pytest.raises(Invalid, match=fault):
            import_session(admin, agent, content)
    assert not Session.objects.exists()
