"""Programs that run other programs, and what they would run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from tools.policy.words import Word

SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh"})
_SYSTEM_FOLDER = re.compile(r"^(/usr(/local)?)?/s?bin/(?=[^/]+$)")


@dataclass(frozen=True)
class Syntax:
    flags: str = ""
    valued: str = ""
    # Words between the options and the command, such as the duration of `timeout`.
    operands: int = 0
    # It adds no power, so a rule for the inner command is enough.
    transparent: bool = True


_WRAPPERS = {
    "builtin": Syntax(),
    "command": Syntax("-p"),
    "env": Syntax("-i - --ignore-environment", "-u --unset"),
    "exec": Syntax("-c -l"),
    "ionice": Syntax("-t", "-c -n"),
    "nice": Syntax("", "-n --adjustment"),
    "nohup": Syntax(),
    "setsid": Syntax("-f -w -c"),
    "stdbuf": Syntax("", "-i -o -e"),
    "time": Syntax("-p -v"),
    "timeout": Syntax("-v --foreground --preserve-status", "-s -k --signal --kill-after", operands=1),
    "busybox": Syntax(transparent=False),
    "chroot": Syntax(operands=1, transparent=False),
    "doas": Syntax("-n", "-u", transparent=False),
    "flock": Syntax("-n -s -x", "-w -E", operands=1, transparent=False),
    "sudo": Syntax("-E -H -n -b -k", "-u -g --user --group", transparent=False),
    "watch": Syntax("-d -t -b -e -g -c", "-n --interval", transparent=False),
    "xargs": Syntax(
        "-0 -r -t -x -i --null --no-run-if-empty --verbose",
        "-n -I -L -P -d -s -E --max-args --max-procs --delimiter",
        transparent=False,
    ),
}
_FIND_RUNS = frozenset({"-exec", "-execdir", "-ok", "-okdir"})
_FIND_WRITES = frozenset({"-fprint", "-fprint0", "-fprintf", "-fls"})


@dataclass
class Wrapped:
    commands: list[Sequence[Word]] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    assignments: tuple[str, ...] = ()
    writes: list[Word] = field(default_factory=list)
    transparent: bool = False
    # The inner commands get more arguments when they run.
    feeds: bool = False
    understood: bool = True
    reads_script: bool = False


def program_of(word: str) -> str:
    """`/usr/bin/git` is `git`. `./git` is some other program."""
    return _SYSTEM_FOLDER.sub("", word)


def unwrap(words: Sequence[Word]) -> Wrapped | None:
    """What the command would run in turn, or None when it is no wrapper."""
    name, arguments = words[0].text.rpartition("/")[2], words[1:]
    if name in SHELLS or name == "su":
        wrapped = _shell(arguments, plain=name in ("sh", "bash", "dash"))
    elif name in ("eval", "trap"):
        wrapped = Wrapped(scripts=[" ".join(word.text for word in (arguments if name == "eval" else arguments[:1]))])
    elif script := _script_option(name, arguments):
        wrapped = Wrapped(scripts=[script], understood=False)
    elif name == "find":
        wrapped = _find(arguments)
    elif name in _WRAPPERS and not (name == "command" and arguments and arguments[0].text in ("-v", "-V")):
        wrapped = _prefixed(name, arguments)
    else:
        return None
    if wrapped and program_of(words[0].text) != name:
        wrapped.transparent = False
    return wrapped


def _shell(arguments: Sequence[Word], *, plain: bool) -> Wrapped | None:
    texts = [word.text for word in arguments]
    for position, text in enumerate(texts):
        if re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*|--command", text):
            script = next((later for later in texts[position + 1 :] if not later.startswith("-")), "")
            simple = (
                all(re.fullmatch(r"-[ceux]+", option) for option in texts[: texts.index(script)]) if script else False
            )
            return Wrapped(
                scripts=[script], transparent=plain and simple, understood=texts[position + 1 :][:1] == [script]
            )
    runs_a_file = "-s" not in texts and any(not text.startswith("-") for text in texts)
    return None if runs_a_file or "--version" in texts else Wrapped(understood=False, reads_script=True)


def _script_option(name: str, arguments: Sequence[Word]) -> str:
    """What `env -S` or `flock FILE -c` is given to split and run."""
    texts = [word.text for word in arguments]
    if name == "env" and texts[:1] in (["-S"], ["--split-string"]):
        return " ".join(texts[1:])
    return texts[-1] if name == "flock" and texts[-2:-1] in (["-c"], ["--command"]) else ""


def _prefixed(name: str, arguments: Sequence[Word]) -> Wrapped | None:
    syntax = _WRAPPERS[name]
    flags, valued = syntax.flags.split(), syntax.valued.split()
    position, understood = 0, True
    while position < len(arguments) and (option := arguments[position].text).startswith("-"):
        position += 2 if option in valued else 1
        if option == "--":
            break
        understood &= option in flags or option.partition("=")[0] in valued or option[:2] in valued
    start = position = position + syntax.operands
    while name in ("env", "sudo", "time") and position < len(arguments) and arguments[position].is_assignment:
        position += 1
    command = arguments[position:]
    if not command:
        return None if understood else Wrapped(understood=False)
    return Wrapped(
        commands=[] if name == "watch" else [command],
        scripts=[" ".join(word.text for word in command)] if name == "watch" else [],
        assignments=tuple(word.text for word in arguments[start:position]),
        transparent=syntax.transparent,
        feeds=name == "xargs",
        understood=understood,
    )


def _find(arguments: Sequence[Word]) -> Wrapped:
    wrapped = Wrapped(feeds=True)
    remaining = iter(arguments)
    for word in remaining:
        if word.text in _FIND_RUNS:
            command: list[Word] = []
            for inner in remaining:
                if inner.text == ";" or (inner.text == "+" and command[-1:] == [Word("{}")]):
                    break
                command.append(inner)
            wrapped.commands.append(command)
        elif word.text == "-delete":
            wrapped.commands.append([Word("rm"), Word("{}")])
        elif word.text in _FIND_WRITES:
            wrapped.writes.append(next(remaining, Word("", known=False)))
    return wrapped
