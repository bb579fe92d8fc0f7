"""A form for each directive, made from the parameters that it declares."""

import re
from typing import Any

from pydantic import BaseModel

from beam_xform import transforms
from beam_xform.errors import invalid
from beam_xform.transforms.calculation import Calculation
from beam_xform.transforms.directive import Directive, Effect
from beam_xform.transforms.parameters import Column, Parameter

_TITLES = {"map": "Map by lookup", "filter-compare": "Keep a range", "filter-null": "Keep by NULL"}
_PRESETS = {
    "mask": [
        {"name": f"Show last {n}", "values": {"left|right": "right", "CHAR": "*", "N": str(n)}}
        for n in (2, 4)
    ]
}


class Filled(BaseModel):
    form: str
    values: dict[str, str | list[str]]
    """By role, such as COL or domain."""


def form_id(kind: type[Directive]) -> str:
    if issubclass(kind, Calculation):
        return kind.function
    return f"{kind.keyword}-{kind.variant}" if kind.variant else kind.keyword


def forms() -> list[dict[str, Any]]:
    return [
        {
            "id": (name := form_id(kind)),
            "title": _TITLES.get(name, name if name.isupper() else name.capitalize()),
            "help": _plain(kind.__doc__ or ""),
            "syntax": kind.syntax(),
            "example": kind.examples[0].directive,
            "takes": kind.signature.takes.in_words,
            "calculates": kind.signature.effect is Effect.APPENDS,
            "fields": list(map(_field, kind.parameters)),
            "presets": _PRESETS.get(name, []),
        }
        for kind in transforms.DIRECTIVES
    ]


def spelt(filled: Filled) -> str:
    """The directive that a filled-in form stands for."""
    for kind in transforms.DIRECTIVES:
        if form_id(kind) == filled.form:
            given = [(each, filled.values.get(_role(each), "")) for each in kind.parameters]
            words = [each.spelt(value) for each, value in given if value or not each.is_optional]
            return kind.written_with(words).strip()
    raise invalid("unknown-directive", "There is no such directive. Reload the page.")


def _plain(markdown: str) -> str:
    """In one line, and with each link reduced to its words."""
    return re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", " ".join(markdown.split()))


def _role(parameter: Parameter[Any]) -> str:
    """An option goes by the word that announces it, since `redact` has two of COL."""
    return parameter.option_name or parameter.role


def _field(parameter: Parameter[Any]) -> dict[str, Any]:
    return {
        "role": _role(parameter),
        "column": isinstance(parameter.single, Column),
        "choices": list(parameter.choices) or None,
        "optional": parameter.is_optional,
        "many": parameter.is_list,
    }
