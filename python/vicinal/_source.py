"""Finds the syntax tree of a function, and proves that it is the code that Python loaded."""

import __future__

import ast
import dis
import functools
import hashlib
import inspect
import linecache
import sys
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from vicinal._core import CompileError

Definition = ast.FunctionDef | ast.Lambda

_STRING_FORM = 'pass the source as a string, as in vc.vertex("def f(v, x): ...")'
_TOO_DEEP = "the source is nested beyond Python's own limit; split it into statements"
_NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@dataclass(frozen=True)
class Source:
    tree: Definition
    lines: list[str]

    def line(self, number: int) -> str:
        return self.lines[number - 1]


def recover(function: FunctionType) -> Source:
    """Raises `CompileError` if there is no source, or if it has changed since Python read it."""
    code = function.__code__
    if code.co_flags & _NOT_PLAIN:
        raise CompileError(f"`{code.co_name}` yields or is async; make it return a comprehension")
    # With this, `linecache` can ask the module's loader for code that lies in an archive.
    if function.__globals__.get("__spec__"):
        linecache.lazycache(code.co_filename, function.__globals__)
    return _recover(code, code.co_filename)


def define(text: str, scope: dict[str, Any]) -> FunctionType:
    """The function that `text` defines, with `scope` as its globals."""
    text = textwrap.dedent(text).strip()
    filename = f"<kernel {hashlib.sha256(text.encode()).hexdigest()[:12]}>"
    linecache.cache[filename] = (len(text), None, [line + "\n" for line in text.split("\n")], filename)
    defined: dict[str, FunctionType] = {}
    try:
        match ast.parse(text, filename).body:
            case [ast.FunctionDef(decorator_list=[])]:
                exec(compile(text, filename, "exec"), scope, defined)
            case [ast.Expr(ast.Lambda())]:
                defined["lambda"] = eval(compile(text, filename, "eval"), scope)
            case _:
                raise CompileError("a kernel's source must be one undecorated `def`, or one `lambda`")
    except SyntaxError as error:
        line = linecache.getline(filename, error.lineno or 1).rstrip()
        caret = "^".rjust(error.offset or 1)
        raise CompileError(
            f'{error.msg}\n  File "{filename}", line {error.lineno}\n    {line}\n    {caret}'
        ) from None
    except (RecursionError, MemoryError):  # the parser reports its own full stack as the latter
        raise CompileError(_TOO_DEEP) from None
    return defined.popitem()[1]


def signature_of(function: FunctionType) -> inspect.Signature:
    """Without the annotations, which may name things that exist only for a type checker."""
    bare = FunctionType(function.__code__, {}, None, function.__defaults__, function.__closure__)
    bare.__kwdefaults__ = function.__kwdefaults__
    return inspect.signature(bare)


def place_of(filename: str) -> str:
    """What a traceback calls it: `File "model.py"`, or in IPython and notebooks `Cell In[3]`."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cell = shell.compile.format_code_name(filename) if shell else None
    return " ".join(cell) if cell else f'File "{filename}"'


# Code objects from different files can be equal, so the file's name is part of the key.
@functools.lru_cache(maxsize=1024)
def _recover(code: CodeType, filename: str) -> Source:
    text = _text_of(code)
    where = f"`{code.co_name}` ({place_of(filename)}, line {code.co_firstlineno})"
    if not text:
        raise CompileError(f"Python kept no source for {where}; put it in a file, or {_STRING_FORM}")
    try:
        tree = _matching_definition(text, code)
    except SyntaxError:
        tree = None
    except RecursionError:
        raise CompileError(f"{where}: {_TOO_DEEP}") from None
    if tree is None:
        raise CompileError(
            f"the source of {where} is not the code that Python loaded, as when a file is edited after "
            f"import or code comes from `exec`; reload the module, or {_STRING_FORM}"
        )
    return Source(tree, text.split("\n"))


def _text_of(code: CodeType) -> str:
    filename = code.co_filename
    linecache.checkcache(filename)
    lines = linecache.getlines(filename)
    if sys.version_info >= (3, 14):
        # Where the REPL and `python -c` keep their text. `inspect` looks there for some functions only.
        lines = lines or linecache._getlines_from_code(code)  # type: ignore[attr-defined]
    elif filename == "<string>" and sys.argv[:1] == ["-c"]:
        return sys.orig_argv[-len(sys.argv)].removeprefix("-c")
    return "".join(lines)


def _matching_definition(text: str, code: CodeType) -> Definition | None:
    module = _compile(text, ast.PyCF_ONLY_AST)
    future = code.co_flags & __future__.annotations.compiler_flag
    # The first statement that does not end before the function begins, and any that share its line.
    later = [each for each in module.body if each.end_lineno >= code.co_firstlineno]
    for statement in later[:1] + [each for each in later[1:] if each.lineno <= code.co_firstlineno]:
        nodes = list(ast.walk(statement))
        definitions = {_extent(node): node for node in nodes if isinstance(node, Definition)}
        # pytest rewrites assertions, and marks the code with names that no source can have.
        ignored = [_extent(node) for node in nodes if isinstance(node, ast.Assert) and _is_rewritten(code)]
        # A file's imports change how its calls compile, but IPython compiles each statement alone.
        for unit in (text, ast.Module([statement], [])):
            for extent, nested in _nested_code(_compile(unit, future), code):
                if extent in definitions and _fingerprint(nested, ignored) == _fingerprint(code, ignored):
                    return definitions[extent]
    return None


@functools.lru_cache(maxsize=16)
def _compile(unit: str | ast.Module, flags: int) -> Any:
    with warnings.catch_warnings(action="ignore"):  # Python gave them when it loaded the text
        return compile(unit, "<source>", "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


def _extent(node: ast.stmt | ast.expr) -> dis.Positions:
    return dis.Positions(node.lineno, node.end_lineno, node.col_offset, node.end_col_offset)


def _nested_code(parent: CodeType, wanted: CodeType) -> Iterator[tuple[dis.Positions | None, CodeType]]:
    """The code within `parent` that begins where `wanted` does, with the extent of its definition."""
    for child in _children(parent):
        if (child.co_name, child.co_firstlineno) == (wanted.co_name, wanted.co_firstlineno):
            yield from (
                (each.positions, child) for each in dis.get_instructions(parent) if each.argval is child
            )
        if child.co_firstlineno <= wanted.co_firstlineno:
            yield from _nested_code(child, wanted)


def _children(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _is_rewritten(code: CodeType) -> bool:
    return "@pytest_ar" in code.co_names or any(map(_is_rewritten, _children(code)))


def _fingerprint(code: CodeType, ignored: list[dis.Positions]) -> list[object]:
    """The parameters, and each instruction with its place in the source, which also fixes the jumps."""
    variadic = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + variadic.bit_count()]
    marks: list[object] = [parameters, code.co_posonlyargcount, code.co_kwonlyargcount, variadic]
    for each in dis.get_instructions(code):
        if each.opname == "EXTENDED_ARG" or any(_contains(extent, each.positions) for extent in ignored):
            continue
        operand = code.co_consts[each.arg or 0] if each.opcode in dis.hasconst else each.argval
        if isinstance(operand, CodeType):
            operand = _fingerprint(operand, ignored)
        elif not isinstance(operand, frozenset):
            operand = None if each.opcode in dis.hasjrel else repr(operand)  # which tells 1 from 1.0
        marks.append((each.opname, operand, each.positions))
    return marks


def _contains(outer: Any, inner: Any) -> bool:
    if inner.col_offset is None:
        return False
    start = (inner.lineno, inner.col_offset)
    return bool((outer.lineno, outer.col_offset) <= start < (outer.end_lineno, outer.end_col_offset))
