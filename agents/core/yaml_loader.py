"""Reads untrusted YAML within limits of size and depth, so that no file can take long."""

from typing import Any

import yaml
from yaml.composer import Composer, ComposerError
from yaml.constructor import ConstructorError, SafeConstructor
from yaml.cyaml import CParser  # type: ignore[attr-defined]
from yaml.resolver import Resolver


class BoundedLoader(Composer, CParser, SafeConstructor, Resolver):
    """libyaml reads the text. The tree is built in Python, where its size can be checked as it grows."""

    deepest: int
    most_values: int

    def __init__(self, stream: bytes | str) -> None:
        CParser.__init__(self, stream)
        for part in (Composer, SafeConstructor, Resolver):
            part.__init__(self)
        self.depth = self.values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, problem = self.peek_event(), ""
        self.depth, self.values = self.depth + 1, self.values + 1
        if isinstance(event, yaml.AliasEvent):
            problem = "a value that starts with * needs quotes, and anchors are not read"
        elif self.depth > self.deepest + 1:
            problem = f"it is nested more than {self.deepest} deep"
        elif self.values > self.most_values:
            problem = f"there are more than {self.most_values:,} values"
        if problem:
            raise ComposerError(problem=problem, problem_mark=event.start_mark)  # type: ignore[union-attr, arg-type]
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError) as error:  # PyYAML passes on what Python raises.
            problem = f"a value is no {node.tag.rpartition(':')[2]}; write it in quotes, with no !!tag"
            raise ConstructorError(problem=problem, problem_mark=node.start_mark) from error
