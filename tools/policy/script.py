"""A shell command, taken apart."""

from dataclasses import dataclass, field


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
