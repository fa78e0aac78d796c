"""The source of the functions that one trace read."""

import ast
from types import CodeType
from typing import NamedTuple

from vicinal._display.records import Span
from vicinal._source import Source, place_of


class Function(NamedTuple):
    name: str
    #: Its file or its cell.
    place: str
    #: By their numbers in the file, without decorators and docstring.
    lines: dict[int, str]
    #: The indentation of the definition.
    margin: int

    def columns(self, span: Span, number: int) -> range:
        """The characters of a line that `span` covers."""
        if not span.line <= number <= span.end_line:
            return range(0)
        line = self.lines[number].encode()
        start = span.column if number == span.line else len(line) - len(line.lstrip())
        end = span.end_column if number == span.end_line else len(line)
        return range(len(line[:start].decode()), len(line[:end].decode()))

    def quote(self, span: Span) -> str:
        """On one line."""
        parts = ((line, self.columns(span, number)) for number, line in self.lines.items())
        return " ".join(line[found.start : found.stop] for line, found in parts if found)


def function_of(code: CodeType, source: Source) -> Function:
    tree = source.tree
    numbers = set(range(tree.lineno, (tree.end_lineno or 0) + 1))
    if isinstance(tree, ast.FunctionDef) and ast.get_docstring(tree) and len(tree.body) > 1:
        numbers -= set(range(max(tree.body[0].lineno, tree.lineno + 1), tree.body[1].lineno))
    lines = {number: source.line(number).rstrip() for number in sorted(numbers)}
    margin = min(len(line) - len(line.lstrip()) for line in lines.values() if line)
    return Function(
        code.co_qualname.rpartition("<locals>.")[2],
        place_of(code.co_filename.rpartition("site-packages/")[2]),
        lines,
        margin,
    )
