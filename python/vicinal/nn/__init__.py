"""Temporary: exports every public class and function of the public modules here."""

import importlib
import pkgutil

for _found in pkgutil.iter_modules(__path__):
    if not _found.name.startswith("_"):
        _module = importlib.import_module(f"{__name__}.{_found.name}")
        globals().update(
            {k: v for k, v in vars(_module).items() if k[0] != "_" and getattr(v, "__module__", "") == _module.__name__}
        )
