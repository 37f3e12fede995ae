"""Takes a shell command apart: each program that it runs, and each file that it redirects to or from."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from tools.policy import paths
from tools.policy.script import Part, Script, TooLarge
from tools.policy.words import Word, expands, read_word
from tools.policy.wrappers import unwrap

MAX_CHARACTERS = 200_000
MAX_DEPTH = 150
MAX_PARTS = 2_000

_BASH = Language(tree_sitter_bash.language())
_SEQUENCES = {"program", "list", "pipeline", "negated_command", "compound_statement", "variable_assignments"}
_BRANCHES = {"if_statement", "elif_clause", "else_clause", "while_statement", "do_group"}
_COMMANDS = {"command", "declaration_command", "unset_command"}
_REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}
_SUBSHELLS = {"subshell", "command_substitution", "process_substitution"}
_STATEMENTS = _SEQUENCES | _BRANCHES | _COMMANDS | {"redirected_statement", "subshell", "test_command", "comment"}
_STREAMS = {"/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr"}
_BLANK = re.compile(rb"([ \t\n]|\\\n)*")
_BLANK_IN_LINE = re.compile(rb"([ \t]|\\\n)*")
_WORD_END = re.compile(rb"[ \t\n;&|<>)`]|\\\n|\Z")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f]")
_SPLIT_WORD = re.compile(r"(?<=[^\s\\])(\\\n)+(?=\S)")
# The grammar starts a new word at such a backslash, and no new command. Bash does the opposite.
_MISREAD_ESCAPE = re.compile(r"""(?<=["'\n])\\(?=\w)""")


def parse(command: str, cwd: str = ".", environment: tuple[str, ...] = ()) -> Script:
    """Raises TooLarge past the limits, where not even the deny list could be checked."""
    reader = _Reader(Script(command), cwd, environment)
    reader.read(command)
    return reader.script


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


@dataclass
class _Reader:
    script: Script
    cwd: str
    inherited: tuple[str, ...]
    source: bytes = b""
    depth: int = 0
    characters: int = 0
    misread: bool = False

    def doubt(self, piece: str) -> None:
        if self.script.unknown is None:
            self.script.unknown = piece.strip()

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.depth += 1
        self.check_size(len(self.script.parts))
        yield
        self.depth -= 1

    def check_size(self, parts: int) -> None:
        if self.depth > MAX_DEPTH or parts > MAX_PARTS:
            raise TooLarge(f"it nests deeper than {MAX_DEPTH} levels or has more than {MAX_PARTS:,} parts")

    def read(self, command: str) -> None:
        self.characters += len(command)
        if self.characters > MAX_CHARACTERS:
            raise TooLarge(f"it is longer than {MAX_CHARACTERS:,} characters")
        # The grammar takes these for spaces. Bash takes them for part of a word.
        joined = _SPLIT_WORD.sub("", command)
        outer, self.source = self.source, joined.encode(errors="replace")
        root = Parser(_BASH).parse(self.source).root_node
        around = self.source[: root.start_byte] + self.source[root.end_byte :]
        if root.has_error or joined != command or _CONTROL.search(command) or not _BLANK.fullmatch(around):
            self.doubt(command)
        cwd = self.cwd
        self.statement(root)
        self.source = outer
        if self.misread and _MISREAD_ESCAPE.search(joined):
            self.cwd, self.misread = cwd, False
            self.read(_MISREAD_ESCAPE.sub("", joined))

    def check_gaps(self, node: Node, blank: re.Pattern[bytes]) -> None:
        """The grammar skips some text that bash does not, such as an escaped space."""
        position = node.start_byte
        for child in node.children:
            if not blank.fullmatch(self.source[position : child.start_byte]):
                self.doubt(_text(node))
            position = child.end_byte
        if not _BLANK.fullmatch(self.source[position : node.end_byte]):
            self.doubt(_text(node))

    def statement(self, node: Node, redirects: Sequence[Node] = ()) -> None:
        """`redirects` follow the statement. The grammar hangs them on a whole list; they belong to its last command."""
        kind, children = node.type, node.named_children
        if kind == "comment":
            if self.source[node.start_byte - 1 : node.start_byte] not in (b"", b" ", b"\t", b"\n", b";"):
                self.doubt(_text(node))
            return
        with self.nested():
            self.check_gaps(node, _BLANK_IN_LINE if kind in _COMMANDS or kind == "redirected_statement" else _BLANK)
            if kind in _COMMANDS:
                self.command(node.children, redirects)
            elif kind == "redirected_statement" and children[0].type not in _REDIRECTS:
                self.statement(children[0], [*children[1:], *redirects])
            elif kind in ("list", "pipeline", "negated_command") and children:
                # The grammar nests `a && b && c` one level for each command.
                while children[0].type == "list" and children[0].named_children:
                    self.check_gaps(children[0], _BLANK)
                    children = [*children[0].named_children, *children[1:]]
                    self.check_size(len(children))
                for child in children[:-1]:
                    self.statement(child)
                self.statement(children[-1], redirects)
            elif kind in ("redirected_statement", "variable_assignment"):
                self.command(children if kind == "redirected_statement" else [node], redirects)
            else:
                self.command([], redirects)
                self.compound(node)

    def compound(self, node: Node) -> None:
        kind, cwd = node.type, self.cwd
        if kind == "command_substitution" and (text := _text(node)).startswith("`") and "\\`" in text:
            self.read(text[1:-1].replace("\\`", "`"))
            self.cwd = cwd
        elif kind == "test_command" and node.children[0].type == "[":
            self.run([Word("test"), *(self.word(operand) for operand in _operands(node))], ())
        elif kind in _SEQUENCES | _BRANCHES | _SUBSHELLS and not _text(node).startswith("(("):
            for child in node.named_children:
                self.statement(child)
            if kind in _SUBSHELLS:
                self.cwd = cwd
        else:
            self.doubt(_text(node))
            self.search(node)

    def search(self, node: Node) -> None:
        """Finds the commands in what is not understood, since a deny list binds them still."""
        with self.nested():
            for child in node.named_children:
                if child.type in _STATEMENTS | _SUBSHELLS:
                    self.doubt(_text(node))
                    self.statement(child)
                elif child.named_child_count:
                    self.search(child)

    def word(self, node: Node) -> Word:
        word = read_word(_text(node))
        cut_short = not _WORD_END.match(self.source, node.end_byte)
        if cut_short or not word.known:
            self.misread |= cut_short or word.text.startswith("\n")
            self.doubt(_text(node))
        if node.type in _SUBSHELLS:
            self.statement(node)
        elif not word.known:
            self.search(node)
        return word

    def command(self, nodes: Sequence[Node], redirects: Sequence[Node]) -> None:
        words: list[Word] = []
        assignments: list[str] = []
        inputs: list[str] = []
        after: list[Node] = []
        for node in (*nodes, *redirects):
            if node.type in _REDIRECTS:
                self.redirect(node, words, inputs, after)
            elif node.type == "variable_assignment" and not words:
                assignments.append(self.word(node).text)
            else:
                words.append(self.word(node))
        if words or assignments:
            self.run(words, tuple(assignments), inputs=inputs)
        for node in after:
            self.statement(node)

    def redirect(self, node: Node, words: list[Word], inputs: list[str], after: list[Node]) -> None:
        """The grammar also puts the rest of the line in here: more of the command's words, and commands `after` it."""
        children = [child for child in node.named_children if child.type != "file_descriptor"]
        self.check_gaps(node, _BLANK if node.type == "heredoc_redirect" else _BLANK_IN_LINE)
        if node.type == "heredoc_redirect":
            children = self.here_document(node, children, inputs)
        elif node.type == "herestring_redirect" and children:
            inputs.append(self.word(children.pop(0)).text)
        elif children and not (operator := _operator(node)).endswith("-"):
            target = self.word(children.pop(0))
            if not (operator.endswith("&") and target.text.isdigit()):
                self.touch(target, self.script.writes if ">" in operator else self.script.reads)
        for child in children:
            if child.type in _REDIRECTS:
                self.redirect(child, words, inputs, after)
            elif child.type in _STATEMENTS or child.type.endswith("_statement"):
                after.append(child)
            else:
                words.append(self.word(child))

    def here_document(self, node: Node, children: list[Node], inputs: list[str]) -> list[Node]:
        pieces = {child.type: child for child in children if child.type.startswith("heredoc_")}
        start = _text(pieces["heredoc_start"]) if "heredoc_start" in pieces else ""
        body = _text(pieces["heredoc_body"]) if "heredoc_body" in pieces else ""
        delimiter = re.fullmatch(r"""(['"]?)([\w.-]+)\1""", start)
        # Bash ends it at the first line that is the delimiter and nothing else. The grammar is less exact.
        lines = self.source[node.start_byte : node.end_byte + 1].decode(errors="replace").split("\n")[1:]
        lines = [line.lstrip("\t") for line in lines] if _operator(node) == "<<-" else lines
        ends_alike = delimiter and delimiter[2] in lines and not any(lines[lines.index(delimiter[2]) + 1 :])
        text = "" if delimiter and delimiter[1] else "\n".join(lines)
        if not ends_alike or expands(text) or "\\\n" in text:
            self.doubt(_text(node))
            for substitution in re.findall(r"(?<!\\)`([^`]*)`", text):
                self.read(f"( {substitution}\n)")
            if "heredoc_body" in pieces:
                self.search(pieces["heredoc_body"])
        inputs.append(body)
        return [child for child in children if not child.type.startswith("heredoc_")]

    def touch(self, target: Word, touched: list[str]) -> None:
        if not target.known or re.search(r"^~|[*?\[]", target.text):
            self.doubt(target.text)
        elif target.text not in _STREAMS:
            touched.append(paths.normal(posixpath.join(self.cwd, target.text)))

    def run(
        self, words: Sequence[Word], assignments: tuple[str, ...], *, fed: bool = False, inputs: Sequence[str] = ()
    ) -> None:
        texts = tuple(word.text for word in words)
        wrapped = unwrap(words) if words else None
        transparent = bool(wrapped and wrapped.transparent)
        self.script.parts.append(Part(texts, self.inherited + assignments, self.cwd, fed, transparent))
        if texts and re.search(r"[*?\[{]", texts[0]):
            self.doubt(texts[0])
        if texts[:1] in (("cd",), ("pushd",), ("popd",)):
            self.change_folder(texts[1:])
        if wrapped is None:
            return
        # What is fed to a wrapper can become the command that it runs.
        if fed or not wrapped.understood:
            self.doubt(" ".join(texts))
        for target in wrapped.writes:
            self.touch(target, self.script.writes)
        inherited, cwd = self.inherited, self.cwd
        self.inherited += assignments + wrapped.assignments
        with self.nested():
            for command in filter(None, wrapped.commands):
                self.run(command, (), fed=fed or wrapped.feeds, inputs=inputs)
            for script in inputs if wrapped.reads_script else wrapped.scripts:
                self.read(script)
        self.inherited = inherited
        if texts[0] not in ("builtin", "command", "eval", "time"):
            self.cwd = cwd

    def change_folder(self, arguments: tuple[str, ...]) -> None:
        target = next((argument for argument in arguments if not argument.startswith("-")), "~")
        # Where it cannot be told, some place outside the workspace stands in: no rule covers a write there.
        self.cwd = "/?" if re.search(r"^~|[$`*?]", target) else paths.normal(posixpath.join(self.cwd, target))


def _operator(redirect: Node) -> str:
    return next((child.type for child in redirect.children if not child.is_named), "")


def _operands(test: Node) -> Iterator[Node]:
    pending = test.children[-2:0:-1]
    while pending:
        node = pending.pop()
        if node.type.endswith("_expression"):
            pending.extend(reversed(node.children))
        else:
            yield node
