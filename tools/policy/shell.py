"""Takes a shell command apart: each program that it runs, and each file that it redirects to or from."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from tools.policy import paths
from tools.policy.words import Word, read_word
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
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f]")
_SPLIT_WORD = re.compile(r"(?<=[^\s\\])(\\\n)+(?=\S)")


class TooLarge(ValueError):
    pass


@dataclass(frozen=True)
class Part:
    """One program with its arguments, or assignments alone."""

    words: tuple[str, ...]
    assignments: tuple[str, ...] = ()
    cwd: str = "."
    # `xargs` or `find` gives it more arguments.
    fed: bool = False
    # A wrapper that adds no power: a rule can forbid it, but none is needed to allow it.
    transparent: bool = False

    def __str__(self) -> str:
        return " ".join(self.assignments + self.words)


@dataclass
class Script:
    text: str
    parts: list[Part] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    # The first piece that cannot be parsed or known in advance.
    unknown: str | None = None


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

    def doubt(self, piece: str) -> None:
        if self.script.unknown is None:
            self.script.unknown = piece.strip()

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.depth += 1
        if self.depth > MAX_DEPTH or len(self.script.parts) > MAX_PARTS:
            raise TooLarge(f"it nests deeper than {MAX_DEPTH} levels or has more than {MAX_PARTS:,} parts")
        yield
        self.depth -= 1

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
        self.statement(root)
        self.source = outer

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
        with self.nested():
            self.check_gaps(node, _BLANK_IN_LINE if kind in _COMMANDS or kind == "redirected_statement" else _BLANK)
            if kind in _COMMANDS:
                self.command(node.children, redirects)
            elif kind == "redirected_statement" and children[0].type not in _REDIRECTS:
                self.statement(children[0], [*children[1:], *redirects])
            elif kind in ("list", "pipeline", "negated_command") and children:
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
        if kind == "comment":
            if self.source[node.start_byte - 1 : node.start_byte] not in (b"", b" ", b"\t", b"\n", b";"):
                self.doubt(_text(node))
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
        following = self.source[node.end_byte : node.end_byte + 1]
        if not word.known or following not in b" \t\n;&|<>)`\\":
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
        if not ends_alike or (delimiter and not delimiter[1] and re.search(r"[`$]|\\\n", "\n".join(lines))):
            self.doubt(_text(node))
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
