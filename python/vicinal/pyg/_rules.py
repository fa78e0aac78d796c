"""Says how each of PyTorch's functions is deferred, under all of its spellings."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from vicinal import _core
from vicinal._host import resolve
from vicinal.pyg import _arithmetic, _edges, _views
from vicinal.pyg._arithmetic import along, elementwise
from vicinal.pyg._deferred import RULES, Deferred, Rule, defer_node, real, require_unshared, share_memory
from vicinal.pyg._nodes import Unsupported
from vicinal.pyg._operands import converted, node_of
from vicinal.pyg._views import Args, Keywords

# These take the name that the kernel language has for the function.
type _NamedRule = Callable[[str, Args, Keywords], Any]


def _unbind(name: str, args: Args, kwargs: Keywords) -> Any:
    edges = args[0].state.edges
    if edges and args[1:] in ((), (0,)) and not kwargs:
        return _edges.unbind_edges(args[0], edges)
    return _splitting(along(1, 0))(name, args, kwargs)


def _splitting(rule: _NamedRule) -> _NamedRule:
    return lambda name, args, kwargs: tuple(share_memory(part, args[0]) for part in rule(name, args, kwargs))


def _detach(name: str, args: Args, kwargs: Keywords) -> Deferred:
    with torch.no_grad():
        return share_memory(defer_node(*node_of(args[0])), args[0])


_NAMED: list[tuple[str, _NamedRule]] = [
    (
        "add sub subtract mul multiply div divide true_divide floor_divide remainder fmod pow neg negative "
        "abs absolute sign sgn floor ceil trunc round square reciprocal sqrt rsqrt lerp minimum maximum "
        "clamp clip clamp_min clamp_max exp expm1 log log1p log2 log10 sin cos tan asin acos atan atan2 "
        "arcsin arccos arctan arctan2 sinh cosh tanh erf expit deg2rad rad2deg eq ne lt le gt ge less "
        "less_equal greater greater_equal not_equal logical_and logical_or logical_xor logical_not "
        "bitwise_and bitwise_or bitwise_xor bitwise_not isnan isinf isfinite where masked_fill relu relu6 "
        "leaky_relu elu celu selu gelu silu mish sigmoid logsigmoid softplus softsign hardtanh hardsigmoid "
        "hardswish threshold hardshrink softshrink tanhshrink clone",
        elementwise,
    ),
    (
        "sum mean var std amax amin max min argmax argmin any all logsumexp softmax softmin log_softmax",
        along(1),
    ),
    ("norm vector_norm cross repeat_interleave", along(2)),
    ("normalize cosine_similarity", along(2, 1)),
    ("glu", along(1, -1)),
    ("cat concat stack", along(1, 0)),
    ("chunk split", _splitting(along(2, 0))),
    ("unbind", _unbind),
    ("detach", _detach),
    ("dropout", _arithmetic.dropout),
    ("linear layer_norm rms_norm", _arithmetic.on_last_axes),
    ("batch_norm prelu one_hot", _arithmetic.on_a_batch),
    ("matmul mm bmm mv", _arithmetic.matmul),
    ("einsum", _arithmetic.einsum),
]
_PLAIN: list[tuple[str, Rule]] = [
    ("view view_as reshape reshape_as flatten unflatten squeeze unsqueeze contiguous", _views.reshape),
    ("expand expand_as broadcast_to", _views.expand),
    ("transpose swapaxes permute movedim t", _views.permute),
    ("repeat", _views.repeat),
    ("to type type_as float double half bfloat16 int long bool", _arithmetic.convert),
    (
        "new_zeros new_ones new_full new_empty new_tensor zeros_like ones_like full_like empty_like",
        _arithmetic.create,
    ),
    ("__getitem__", _edges.get_item),
    ("index_select", _edges.index_select),
    ("gather", _edges.gather),
    ("scatter_add scatter_reduce index_add", _edges.scatter),
]
# Python's operators that PyTorch does not report as the method of the same meaning.
_OPERATORS = ("pow", "floordiv", "mod", "and_", "or_", "xor", "invert", "eq", "ne", "lt", "le", "gt", "ge")
_REFLECTED = ("sub", "truediv", "pow", "floordiv", "mod")


def _with_name(rule: _NamedRule, name: str) -> Rule:
    def named(_: Any, args: Args, kwargs: Keywords) -> Any:
        options = {
            key: x for key, x in kwargs.items() if x is not None and key not in ("inplace", "_stacklevel")
        }
        return rule(name, args, options)

    in_place = _in_place(named)
    return lambda func, args, kwargs: (in_place if kwargs.get("inplace") else named)(func, args, kwargs)


def _in_place(rule: Rule) -> Rule:
    def assign(func: Any, args: Args, kwargs: Keywords) -> Any:
        target = args[0]
        is_real = not isinstance(target, Deferred) or target.state.value is not None
        # A sum into real memory is still one kernel. Other writes to it store rows anyway.
        if is_real and rule is not _edges.scatter:
            raise Unsupported("to write into a stored tensor")
        if target.requires_grad and not torch.is_grad_enabled():
            raise Unsupported("in place and without its gradient")
        result = rule(func, args, kwargs)
        if result is target:
            return target
        if result.shape != target.shape:
            raise Unsupported("with a result of another shape")
        require_unshared(target)
        if is_real:
            return real(target).copy_(real(result))
        state = target.state
        state.node, state.axis, state.fill = (
            converted(result.state.node, target.dtype),
            result.state.axis,
            None,
        )
        with torch._C.DisableTorchFunctionSubclass():
            target.requires_grad = result.requires_grad
        return target

    return assign


def _define(owner: Any, name: str, rule: Rule) -> None:
    RULES[getattr(owner, name)] = rule
    # Views in place would change the shape that the tensor reports.
    if hasattr(owner, name + "_") and getattr(rule, "__module__", "") != _views.__name__ and name != "detach":
        RULES[getattr(owner, name + "_")] = _in_place(rule)


def define_rules() -> None:
    named = {name: rule for names, rule in _NAMED for name in names.split()}
    for spelling in _core.operation_names():
        home, _, name = spelling.rpartition(".")
        if spelling.startswith("torch.") and name in named:
            _define(resolve(home), name, _with_name(named[name], spelling))
    for names, rule in _PLAIN:
        for owner, name in [(owner, name) for name in names.split() for owner in (Tensor, torch)]:
            if callable(getattr(owner, name, None)):
                _define(owner, name, rule)
    RULES[F.embedding] = _edges.embedding
    RULES[Tensor.__matmul__] = RULES[Tensor.matmul]
    for name in _OPERATORS:
        RULES[getattr(Tensor, f"__{name.rstrip('_')}__")] = _with_name(elementwise, f"operator.{name}")
    for name in _REFLECTED:
        reflected = _with_name(
            lambda name, args, kwargs: elementwise(name, args[::-1], kwargs), f"operator.{name}"
        )
        RULES[getattr(Tensor, f"__r{name}__")] = reflected
