"""The templates of each kind, longest first. Users store stand-ins, so none of them may change."""

from beam_xform.transforms.fake import check_digits
from beam_xform.transforms.fake.templates import Template

LOCALES = ("en", "de", "fr", "es")
_TAGS = ["{tag:16}", "{tag:12}", "{tag:8}"]
_4_DIGITS = "{0000-9999}"
_10_DIGITS = _4_DIGITS * 2 + "{00-99}"

DISTINCT_FROM = {"username": 16, "email": 28}
"""The kinds that keep values apart, each with the length that has room for the full tag."""


def _plain(*texts: str) -> list[Template]:
    return list(map(Template, texts))


def _everywhere(templates: list[Template]) -> dict[str, list[Template]]:
    return dict.fromkeys(LOCALES, templates)


def _phone(country: str, trunk: str, number: str) -> list[Template]:
    return _plain(f"+{country}{number}", trunk + number)


def _company(legal_forms: str) -> list[Template]:
    return _plain("{last} {trade} " + legal_forms, "{last} {trade}", "{last}")


_MAILBOXES = ["{first:ascii}.{last:ascii}.{tag:16}", "{first:ascii}.{tag:16}", *_TAGS]

TEMPLATES: dict[str, dict[str, list[Template]]] = {
    "first-name": _everywhere(_plain("{first}")),
    "last-name": _everywhere(_plain("{last}")),
    "name": {
        **_everywhere(_plain("{first} {last}")),
        "es": _plain("{first} {last} {last}", "{first} {last}"),
    },
    "username": _everywhere(_plain("{first:ascii}_{tag:16}", *_TAGS)),
    "email": _everywhere(_plain(*(f"{mailbox}@example.com" for mailbox in _MAILBOXES))),
    "phone": {
        "en": _phone("1", "", "{area}55501{00-99}"),
        "de": _phone("49", "0", "{3023125|4066969|6990009|8999998|2214710}{000-999}"),
        "fr": _phone("33", "0", "{19900|26191|35301|46571|53649}{0000-9999}"),
        "es": _phone("34", "", "{820|821|875|878|879}{000-999}{000-999}"),
    },
    "street": {
        "en": _plain("{1-9999} {street} {Street|Avenue|Road|Lane|Drive|Court|Way}"),
        "de": _plain("{street}{straße|weg|allee|gasse|platz} {1-199}"),
        "fr": _plain("{1-199} {rue|avenue|allée|chemin|impasse|place} {street}"),
        "es": _plain("{Calle|Avenida|Paseo|Plaza|Camino} {street}, {1-199}"),
    },
    "city": _everywhere(_plain("{city}")),
    "postcode": {
        **_everywhere(_plain("{010-999}{01-99}")),
        "fr": _plain("{01-95}{00-99}0"),
        "es": _plain("{01-52}{001-999}"),
    },
    "company": {
        "en": _company("{Inc.|LLC|Ltd.|Corp.|Co.}"),
        "de": _company("{GmbH|AG|KG|OHG}"),
        "fr": _company("{SARL|SAS|SA|EURL}"),
        "es": _company("{S.L.|S.A.}"),
    },
    "iban": {
        "en": [Template("GB??XMPL" + _4_DIGITS + _10_DIGITS, check_digits.iban)],
        "de": [Template("DE??9999" + _4_DIGITS + _10_DIGITS, check_digits.iban)],
        "fr": [Template("FR??99999" + _4_DIGITS * 4 + "??", check_digits.french_iban)],
        "es": [Template("ES??9999" + _4_DIGITS + "??" + _10_DIGITS, check_digits.spanish_iban)],
    },
    "card": _everywhere([Template("400000" + "{000-999}" * 3 + "?", check_digits.luhn)]),
    "ssn": {
        "en": _plain("9{00-99}-{01-49}-{0001-9999}", "9{00-99}{01-49}{0001-9999}"),
        "de": [Template("0{mixed}?", check_digits.german_tax_id)],
        "fr": [Template("{1-2}{00-99}{01-12}00{001-990}{001-999}??", check_digits.french_nir)],
        "es": [Template("9{000-999}{0000-9999}?", check_digits.spanish_dni)],
    },
    "ip": _everywhere(
        [
            Template("2001:db8:{1000-9999}:{1000-9999}::{1000-9999}", only_with=":"),
            Template("{192.0.2|198.51.100|203.0.113}.{1-254}"),
        ]
    ),
}
