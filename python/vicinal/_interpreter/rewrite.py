"""Recompiles a function so that its reads, calls, comprehensions and loops consult a `Runtime`.

That is how `sum` and `max` can mean the reducers in a kernel and its helpers, and nowhere else. Files, lines
and variables stay as they were, for debuggers and tracebacks.
"""

import __future__

import ast
import copy
import functools
from types import CellType, CodeType, FunctionType

from vicinal import _source

_RUNTIME = "__vicinal__"
_ITEMS = "__items__"


def rewritten(function: FunctionType, runtime: object) -> FunctionType:
    """Shares the globals, cells and defaults of `function`. Raises `CompileError` if that has no source."""
    original = function.__code__
    if _RUNTIME in original.co_freevars:
        return function
    code = _recompile(_source.recover(function).tree, original)
    cells = dict(zip(original.co_freevars, function.__closure__ or ())) | {_RUNTIME: CellType(runtime)}
    closure = tuple(cells[name] for name in code.co_freevars)
    result = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


@functools.lru_cache(maxsize=1024)
def _recompile(tree: _source.Definition, original: CodeType) -> CodeType:
    tree = copy.deepcopy(tree)
    tree.args.defaults, tree.args.kw_defaults = [], [None] * len(tree.args.kwonlyargs)
    if isinstance(tree, ast.FunctionDef):
        tree.decorator_list, tree.type_params = [], []
    # The outer function supplies the free variables. The class hides the definition's own name from its
    # body, and mangles private names as the real class did.
    owner = original.co_qualname.split(".")[-2:-1]
    module = ast.parse(
        f"def scope({', '.join([_RUNTIME, *original.co_freevars])}):\n"
        f" class {owner[0] if owner and owner[0].isidentifier() else '_'}: pass"
    )
    scope = next(node for node in ast.walk(module) if isinstance(node, ast.ClassDef))
    parameters = original.co_varnames[: original.co_argcount]
    definition = _Rewriter(
        parameters[0] if "__class__" in original.co_freevars and parameters else None
    ).visit(tree)
    scope.body = [ast.Expr(definition) if isinstance(tree, ast.Lambda) else definition]
    future = original.co_flags & __future__.annotations.compiler_flag
    ast.fix_missing_locations(module)
    code: CodeType = compile(module, original.co_filename, "exec", future, dont_inherit=True)
    for name in ("scope", scope.name, original.co_name):
        code = next(each for each in code.co_consts if isinstance(each, CodeType) and each.co_name == name)
    return code.replace(co_qualname=original.co_qualname)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, instance: str | None) -> None:
        """`instance` names the first parameter of a method that may call `super()`."""
        self._instance = instance

    def visit_Name(self, node: ast.Name | ast.Attribute | ast.Subscript) -> ast.expr:
        text = ast.unparse(node)
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            return node
        if isinstance(node, ast.Subscript):
            node.value = _ask("indexable", node.value)
        return _ask("read", node, ast.Constant(text))

    visit_Attribute = visit_Subscript = visit_Name

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if self._instance and ast.unparse(node) == "super()":
            # A comprehension moves into a lambda, where `super` could not find these itself.
            node.args = [ast.Name(name, ast.Load()) for name in ("__class__", self._instance)]
        self.generic_visit(node)
        node.func = _ask("callee", node.func)
        return node

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> ast.expr:
        self.generic_visit(node)
        for clause in node.generators:
            clause.ifs = [_ask("keeps", condition) for condition in clause.ifs]
        iterable, node.generators[0].iter = node.generators[0].iter, ast.Name(_ITEMS, ast.Load())
        method = "list_over" if isinstance(node, ast.ListComp) else "generator_over"
        return ast.copy_location(_ask(method, iterable, _lambda(node, _ITEMS)), node)

    visit_GeneratorExp = visit_ListComp

    def visit_For(self, node: ast.For) -> ast.stmt:
        body = [each for statement in node.body for each in ast.walk(statement)]
        stored = {each.id for each in body if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
        self.generic_visit(node)
        if any(isinstance(each, ast.Return | ast.Break) for each in body):
            return node
        # The closure of this lambda gives the runtime the variables that the loop assigns.
        variables = _lambda(ast.Tuple([ast.Name(name, ast.Load()) for name in sorted(stored)], ast.Load()))
        node.iter = _ask("loop_over", node.iter, variables)
        node.body = [ast.With([ast.withitem(_runtime("rehearsal"))], node.body)]
        return node

    def visit_pattern(self, node: ast.pattern) -> ast.pattern:
        return node  # a pattern may hold only plain names

    visit_MatchValue = visit_MatchClass = visit_MatchMapping = visit_pattern


def _runtime(name: str) -> ast.expr:
    return ast.Attribute(ast.Name(_RUNTIME, ast.Load()), name, ast.Load())


def _ask(method: str, *arguments: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(_runtime(method), list(arguments), []), arguments[0])


def _lambda(body: ast.expr, *names: str) -> ast.expr:
    return ast.Lambda(ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, []), body)
