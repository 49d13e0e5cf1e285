"""Parse YAML as people write it by hand."""

from typing import Any

import yaml

from validator.errors import refusal

MAX_REPEATED = 100_000
"""How many values a file's aliases may repeat in all. Nested aliases let a few lines stand for billions."""


def _size(node: Any) -> int:
    """Return the number of values in a node, with its aliases written out. A text adds one per 100 characters."""
    if isinstance(node, yaml.ScalarNode):
        return 1 + len(node.value) // 100
    if isinstance(node, yaml.MappingNode):
        return 1 + sum(_size(key) + _size(value) for key, value in node.value)
    return 1 + sum(map(_size, node.value))


def parse_yaml(data: bytes | str, name: str, code: str) -> Any:
    """Parse YAML with every value as text, so that a version `1.10` or a model `no` stays as it was typed.

    `code` is the problem code of a refusal.
    """

    class Loader(yaml.BaseLoader):  # type: ignore[misc]
        repeated = 0

        def compose_node(self, parent: Any, index: Any) -> Any:
            is_alias = self.check_event(yaml.AliasEvent)
            node = super().compose_node(parent, index)
            if is_alias:
                self.repeated += _size(node)
            if self.repeated > MAX_REPEATED:
                cause = f"The aliases (*name) in {name} repeat more than {MAX_REPEATED:,} values"
                raise refusal("too-large", f"{cause}. Use fewer aliases, and do not nest them.")
            return node

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            mapping = super().construct_mapping(node, deep)
            if len(mapping) < len(node.value):
                line = node.start_mark.line + 1
                raise refusal("repeated-key", f"{name} gives a key twice in the block at line {line}. Keep one.")
            return mapping

    try:
        return yaml.load(data, Loader)
    except yaml.reader.ReaderError:
        raise refusal(code, f"{name} is not UTF-8 text, or holds a control character. Save it as UTF-8.") from None
    except (yaml.YAMLError, RecursionError) as error:
        # The parser's own message quotes the line at fault, which may hold a prompt.
        mark = getattr(error, "problem_mark", None)
        place = f" (at line {mark.line + 1}, column {mark.column + 1})" if mark else ""
        raise refusal(code, f"{name} is not valid YAML{place}. Indent with spaces, not tabs.") from None
