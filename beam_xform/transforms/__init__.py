"""The directives. To add one, write its file and list it here."""

from typing import cast

from beam_xform.errors import JobError, invalid
from beam_xform.model import names
from beam_xform.transforms.anon_split import AnonSplit
from beam_xform.transforms.anon_substring import AnonSubstring
from beam_xform.transforms.anonymize import Anonymize
from beam_xform.transforms.bucket import Bucket
from beam_xform.transforms.clamp import Clamp
from beam_xform.transforms.directive import Directive, keyword_of
from beam_xform.transforms.drop import Drop
from beam_xform.transforms.encrypt import Encrypt
from beam_xform.transforms.fake import Fake
from beam_xform.transforms.filter import Filter, FilterByComparison, FilterByNull
from beam_xform.transforms.map import Map
from beam_xform.transforms.mask import Mask
from beam_xform.transforms.nullify import Nullify
from beam_xform.transforms.pseudonyms import Pseudonymiser
from beam_xform.transforms.redact import Redact
from beam_xform.transforms.rename import Rename
from beam_xform.transforms.replace import Replace
from beam_xform.transforms.scramble import Scramble
from beam_xform.transforms.set import Set
from beam_xform.transforms.shift import Shift
from beam_xform.transforms.substring import Substring
from beam_xform.transforms.truncate import Truncate
from beam_xform.transforms.value_directive import Condition, ValueDirective

DIRECTIVES: tuple[type[Directive], ...] = (
    Rename,
    Mask,
    Map,
    Anonymize,
    Scramble,
    Encrypt,
    Fake,
    Shift,
    Truncate,
    Bucket,
    Clamp,
    Replace,
    Set,
    Redact,
    Nullify,
    Drop,
    Filter,
    FilterByComparison,
    FilterByNull,
    AnonSubstring,
    AnonSplit,
    Substring,
)


_KEYLESS = Pseudonymiser("sha256", None)


def parse(
    text: str, index: int = 0, pseudonymiser: Pseudonymiser = _KEYLESS, when: str | None = None
) -> Directive:
    directive = _parsed(text, index, pseudonymiser)
    if when is not None:
        if not isinstance(directive, ValueDirective):
            message = (
                f'"when" is for directives that change values, and {directive.keyword} does not.'
            )
            raise invalid("syntax", message)
        directive.limit_to(condition(when))
    return directive


def condition(text: str, key: str = "when") -> Condition:
    try:
        return cast(Condition, _parsed(f"filter {text}", 0, _KEYLESS))
    except JobError as failure:
        message = f'"{key}" is written as for filter, without that word. {failure}'
        raise invalid("syntax", message) from None


def _parsed(text: str, index: int, pseudonymiser: Pseudonymiser) -> Directive:
    for kind in DIRECTIVES:
        if kind.recognises(text):
            return kind(text, index, pseudonymiser)
    keyword = keyword_of(text)
    if forms := [kind.syntax() for kind in DIRECTIVES if kind.keyword == keyword]:
        raise invalid("syntax", f"Cannot read {names.quote(text)}. Write {' or '.join(forms)}")
    keywords = list(dict.fromkeys(kind.keyword for kind in DIRECTIVES))
    hint = names.suggestion(keyword, keywords) or f"Use one of {', '.join(keywords)}."
    raise invalid("unknown-directive", f"There is no directive {names.quote(keyword)}. {hint}")
