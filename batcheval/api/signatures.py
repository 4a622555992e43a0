"""Give `evaluate` and `ingest` the declared options as keywords, which editors and mypy can see."""

import inspect
import os
from collections.abc import Callable, Collection
from dataclasses import field
from typing import Any, Concatenate, Literal, cast

from batcheval.config import Config
from batcheval.errors import InputError, option
from batcheval.options import DECLARED, Options, file_path, keywords, parse


@keywords
class EvaluateArguments(Options):
    source: Any = field(default=None, kw_only=False)
    config: str | os.PathLike[str] | None = None


@keywords
class IngestArguments(EvaluateArguments):
    on_overlap: Literal["add", "replace"] | None = None
    restore: bool = False
    dry_run: bool = False


class taking[**P]:
    """For a function whose `**options` are the declared ones. `arguments` has all it takes."""

    def __init__(self, arguments: Callable[P, object]) -> None:
        pass

    def __call__[R](self, function: Callable[..., R]) -> Callable[P, R]:
        own = list(inspect.signature(function).parameters.values())[:-1]
        keyword = inspect.Parameter.KEYWORD_ONLY
        declared = [inspect.Parameter(name, keyword, default=None) for name in DECLARED]
        function.__signature__ = inspect.Signature(own + declared)  # type: ignore[attr-defined]
        lines = (f"\n    {name}: {about['help']}" for name, about in DECLARED.items())
        function.__doc__ = f"{inspect.getdoc(function)}\n\nOptions:{''.join(lines)}"
        return function

    def as_method[R](self, method: Callable[..., R]) -> Callable[Concatenate[Any, P], R]:
        return cast(Callable[..., R], self(method))


def configured(source: Any, config: object) -> tuple[Any, dict[str, Any]]:
    """The source, or else the config file's; and that file's options."""
    found = {}
    if config is not None:
        file = Config(parse("config", config, file_path))
        found = file.options() | {"own_metrics": file.own_metrics()}
    named = found.pop("source", None)
    if source is None and named is None:
        raise InputError(f"Pass a source, or a {option('config')} that names one.")
    return named if source is None else source, found


def overriding(
    defaults: dict[str, Any], given: dict[str, Any], unused: Collection[str]
) -> dict[str, Any]:
    """One file serves every job, so its keys that are `unused` here are passed over."""
    return {name: value for name, value in defaults.items() if name not in unused} | given
