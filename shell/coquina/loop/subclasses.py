"""What a user's subclass declares: its type arguments, and attributes that would have no effect."""

import inspect
import sys
from collections.abc import Collection, Iterator
from functools import cache, cached_property, lru_cache
from itertools import takewhile
from types import CodeType, SimpleNamespace
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from coquina.errors import ConfigurationError


@cache
def result_annotation(cls: type, base: type) -> Any:
    """Return the second type argument of `base`, as seen from `cls`."""
    found = _argument(cls, base, 1)
    if found is None or isinstance(found, TypeVar):
        raise ConfigurationError(
            f"{cls.__name__} has no result type. Give it one, as in "
            f"`class {cls.__name__}(Agent[str, str])` or `BatchAgent[str, Verdict]`."
        )
    return _resolved(found, cls)


@cache
def item_annotation(cls: type, base: type) -> Any:
    """Return the first type argument, which may hold `Private` markers, or None."""
    found = _argument(cls, base, 0)
    return None if found in (None, Any) or isinstance(found, TypeVar) else _resolved(found, cls)


def _resolved(annotation: Any, cls: type) -> Any:
    holder = SimpleNamespace(__annotations__={"it": annotation})
    try:
        module = vars(sys.modules[cls.__module__]) if cls.__module__ in sys.modules else {}
        return get_type_hints(holder, module, include_extras=True)["it"]
    except NameError as error:
        raise ConfigurationError(f"A type argument of {cls.__name__}: {error}.") from None


def _argument(cls: type, base: type, index: int) -> Any:
    if cls is base:
        return cls.__parameters__[index]  # type: ignore[attr-defined]
    for parent in vars(cls).get("__orig_bases__", cls.__bases__):
        origin = get_origin(parent) or parent
        if isinstance(origin, type) and issubclass(origin, base):
            found = _argument(origin, base, index)
            given = dict(zip(getattr(origin, "__parameters__", ()), get_args(parent), strict=False))
            if isinstance(found, TypeVar):
                return given.get(found)
            open_parameters = getattr(found, "__parameters__", ())
            if open_parameters and given:
                return found[tuple(given.get(each, each) for each in open_parameters)]
            return found
    return None


_PROVIDER_SETTINGS = frozenset(
    {"top_p", "top_k", "min_p", "seed", "stop", "stop_sequences", "logit_bias", "reasoning_effort"}
    | {"frequency_penalty", "presence_penalty", "repetition_penalty", "repeat_penalty"}
)
_OTHER_NAMES = {
    **dict.fromkeys(
        ("max_tokens", "max_completion_tokens", "max_new_tokens", "num_predict"),
        "max_output_tokens",
    ),
    **dict.fromkeys(("max_retries", "num_retries"), "retries"),
    **dict.fromkeys(("max_turns", "max_iterations"), "max_steps"),
    "batch_size": "pack_size",
    "max_concurrency": "concurrency",
}
# A letter away from a short name, or from these, lies many an ordinary word.
_SHORTEST_TO_MISSPELL = 7
_ORDINARY = ("prompts", "keywords", "description", "conversations")


@lru_cache(maxsize=512)
def check_attributes(cls: type, constructor_only: Collection[str]) -> None:
    """Raise for such an attribute, unless the class's own methods use it."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("coquina.")]
    theirs = [base for base in cls.__mro__ if base not in (*ours, object)]
    settings = {name for base in ours for name in vars(base) if not name.startswith("_")}
    members = {name: value for base in theirs for name, value in vars(base).items()}
    used = {name for base in theirs for value in vars(base).values() for name in _names_in(value)}
    for name in sorted(members.keys() - settings - used):
        if name.startswith("_") or name.isupper():
            continue
        is_value = not hasattr(members[name], "__get__")
        meant = _OTHER_NAMES.get(name) if is_value else None
        meant = meant or next((each for each in settings if _is_misspelt(name, each)), None)
        if meant in settings and meant not in members:
            fix = f"Did you mean `{meant}`?"
        elif is_value and name in constructor_only:
            fix = f"Pass {name}= to the constructor."
        elif is_value and name in _PROVIDER_SETTINGS:
            fix = "No model is sent that setting, so remove it."
        else:
            continue
        raise ConfigurationError(
            f"`{cls.__name__}.{name}` would have no effect. {fix} "
            "If it is an attribute of your own, give it another name."
        )


def _is_misspelt(name: str, setting: str) -> bool:
    """Whether two letters are swapped or, in a long name, one is missing, added or wrong."""
    typed, right = (each.replace("_", "").lower() for each in (name, setting))
    same = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(typed, right, strict=False))))
    typed, right = typed[same:], right[same:]
    if typed == right[1::-1] + right[2:]:
        return True
    if len(setting) < _SHORTEST_TO_MISSPELL or setting in _ORDINARY or not same:
        return False
    return typed == right or typed[1:] in (right, right[1:]) or typed == right[1:]


def _names_in(member: object) -> Iterator[str]:
    """The attribute names and strings in a method's code."""
    if isinstance(member, property | cached_property):
        member = member.fget if isinstance(member, property) else member.func
    if inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
        member = getattr(inspect.unwrap(member), "__code__", None)  # type: ignore[arg-type]
    if isinstance(member, CodeType):
        yield from member.co_names
        for constant in member.co_consts:
            yield from [constant] if isinstance(constant, str) else _names_in(constant)
