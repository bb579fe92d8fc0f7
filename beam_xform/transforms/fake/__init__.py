from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.errors import Finding, error, invalid
from beam_xform.model import arrays
from beam_xform.model.names import quote
from beam_xform.model.paths import Path
from beam_xform.transforms.directive import Effect, Example, Inputs, Protection, Signature, Takes
from beam_xform.transforms.fake.drawing import Recipe
from beam_xform.transforms.fake.kinds import DISTINCT_FROM, LOCALES, TEMPLATES
from beam_xform.transforms.parameters import After, Choice, Column, Domain, Optional
from beam_xform.transforms.pseudonyms import Pseudonymiser, folded
from beam_xform.transforms.value_directive import Changed, ValueDirective


class Fake(ValueDirective):
    """Replaces the value with a realistic stand-in, the same for the same value in every table.
    KIND is `first-name`, `last-name`, `name`, `username`, `email`, `phone`, `street`, `city`,
    `postcode`, `company`, `iban`, `card`, `ssn` or `ip`. L is `en` (the default), `de`, `fr` or
    `es`. A stand-in never equals the value, and fits the column's declared length. Only `email`
    and `username` keep different values apart. See [the construction](constructions.md#fake)."""

    keyword = "fake"
    summary = "Replaced by a realistic stand-in. Equal values get equal stand-ins."
    column = Column("COL")
    kind = Choice(*TEMPLATES, role="KIND")
    locale = Optional(After("locale", Choice(*LOCALES, role="L")))
    domain = Optional(After("domain", Domain("NAME")))
    signature = Signature(
        Effect.REPLACES,
        Takes("text", lambda kind: bool(kind == pa.string())),
        Protection.WHOLE,
        keeps_type=True,
        keeps_length=True,
        uses_key=True,
        uses_subkey=True,
        looks_real=True,
    )
    examples = (
        Example("fake c name", {"c": "Ada Lovelace"}, {"c": "Renee Byrd"}),
        Example("fake c name", {"c": " ADA LOVELACE"}, {"c": "Renee Byrd"}),
        Example(
            "fake c email",
            {"c": "ada@mail.test"},
            {"c": "gregory.douglas.2g5kgjpc9mj71jzg@example.com"},
        ),
        Example("fake c street locale de", {"c": "Am Markt 1"}, {"c": "Goetheplatz 139"}),
        Example("fake c phone", {"c": ""}, {"c": ""}),
    )

    def __init__(self, text: str, index: int, pseudonymiser: Pseudonymiser) -> None:
        super().__init__(text, index, pseudonymiser)
        is_exact = self.kind in DISTINCT_FROM
        self.signature = replace(
            self.signature,
            keeps_distinct=is_exact,
            keeps_format=self.kind == "ip",
            ignores_case=not is_exact,
        )

    @property
    def treatment(self) -> tuple[object, ...]:
        recipe, when = self._recipe, self.condition and self.condition.treatment
        return (Fake, self.kind, recipe.locale, self.domain, recipe.longest, when)

    def check(self, schema: pa.Schema, path: Path) -> None:
        super().check(schema, path)
        if self.declared_length and self.declared_length < (needed := self._recipe.least_room):
            raise invalid(
                "too-short",
                f"The source allows {self.declared_length} characters in {quote(str(path))}, and "
                f"a fake {self.kind} needs {needed} or more. Use scramble, which keeps the length.",
            )
        if self._cuts_tag:
            self.signature = replace(self.signature, keeps_distinct=False)

    def review_on_key(self) -> Iterator[Finding]:
        if self._cuts_tag:
            yield error(
                "too-short",
                f"{quote(self.column)} tells rows apart, and a fake {self.kind} needs "
                f"{DISTINCT_FROM[self.kind]} characters or more to do that. The source allows "
                f"{self.declared_length}. Use scramble, which keeps the length.",
            )

    def change(self, values: pa.Array, inputs: Inputs) -> Changed:
        if values.null_count == len(values):
            return Changed(pa.nulls(len(values), pa.string()))
        text = arrays.plain(values)
        repeats = arrays.repeats_much(text)
        return Changed(arrays.per_distinct(text, self._faked) if repeats else self._faked(text))

    def _faked(self, text: pa.StringArray) -> pa.StringArray:
        recipe, originals = self._recipe, folded(text)
        # Ada@ and ada@ may be two rows of a unique column, so they must not be given one address.
        hashed = originals if self.signature.ignores_case else pc.ascii_rtrim(text, " ")
        subkey = self.pseudonymiser.subkey(f"fake {self.kind} {recipe.locale}", self.domain, 64)
        is_filled = pc.not_equal(originals, "").fill_null(False)
        if is_filled.true_count == len(text):
            return recipe.drawn(subkey, hashed, originals)
        if not is_filled.true_count:
            return text
        stand_ins = recipe.drawn(subkey, hashed.filter(is_filled), originals.filter(is_filled))
        return arrays.spliced(text, is_filled, stand_ins)

    @property
    def _recipe(self) -> Recipe:
        locale = self.locale or "en"
        return Recipe(TEMPLATES[self.kind][locale], locale, self.declared_length)

    @property
    def _cuts_tag(self) -> bool:
        return bool(self.declared_length and self.declared_length < DISTINCT_FROM.get(self.kind, 0))
