"""The kinds of personal data: what their columns are called, how their values look, what to do."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from stdnum import iban, luhn
from stdnum.be import nn
from stdnum.br import cpf
from stdnum.ca import sin
from stdnum.ch import ssn as ahv
from stdnum.cn import ric
from stdnum.de import idnr
from stdnum.es import dni, nie
from stdnum.fi import hetu
from stdnum.fr import nir
from stdnum.gb import nhs
from stdnum.in_ import aadhaar
from stdnum.it import codicefiscale
from stdnum.nl import bsn
from stdnum.no import fodselsnummer
from stdnum.pl import pesel
from stdnum.se import personnummer
from stdnum.us import ssn
from stdnum.za import idnr as south_african

SOME, MOST, NEARLY_ALL = 5, 50, 80


@dataclass(frozen=True)
class ValuePattern:
    pattern: str
    """What a whole value matches."""
    share: int
    """The percentage of distinct values that must have it. Chance passes a check digit once in
    ten, so a shape that has little else needs nearly all of them, and several."""
    check: Callable[[str], bool] = bool


@dataclass(frozen=True)
class Category:
    plural: str
    names: str
    """How a column's name ends, as a pattern over its lower-case words."""
    shapes: tuple[ValuePattern, ...]
    remedies: tuple[str, ...]
    """Directives around `{}`, the column: the first that fits it is proposed."""
    may_be_number: bool = False
    may_be_key: bool = True
    other_scripts: tuple[str, ...] = ()
    """How the name ends where it is not in Latin letters, in lower case."""


PEOPLE = (
    r"customer|client|user|employee|staff|person|people|contact|member|patient|student|passenger"
    r"|guest|subscriber|applicant|owner|recipient|buyer"
    r"|cliente|clienti|usuario|empleado|paciente|utilisateur|employe|utente|utenti"
    r"|kunden?|benutzer|mitarbeiter|klant(en)?|medewerker"
)
"""Tables and records in which a column that is called just `NAME` holds a person's."""
NAME = r"name|nombres?|nome?|naam"
PART_OF_NAME = (
    r"(first|last|middle|given|family|maiden|sur|fore|f|l) ?name"
    r"|name (first|last|middle|given|family)|(vor|nach|familien|geburts)name|prenom|nom de famille"
    r"|apellido( [pm]aterno)?|sobrenome|cognome|(voor|achter)naam"
)

_PSEUDONYM = ("anonymize {}",)
_LAST_FOUR = ("mask {} right * 4 strict", *_PSEUDONYM)
_NUMBER = "( ?(number|num|no|nr|nummer))?"


def _digits(count: str) -> str:
    return rf"\d([ .-]?\d){{{count}}}"


def _checked(pattern: str, *checks: Callable[[str], bool]) -> list[ValuePattern]:
    return [ValuePattern(pattern, NEARLY_ALL, check) for check in checks]


def _is_card(value: str) -> bool:
    digits = re.sub(r"\D", "", value)
    issued = r"4\d{12}(\d{3}){0,2}|(5[1-5]|2[2-7]|35)\d{14}|3[47]\d{13}|3[068]\d{12}|6\d{15,18}"
    return bool(re.fullmatch(issued, digits)) and luhn.is_valid(digits)


EMAIL = Category(
    "e-mail addresses",
    r"e ?mail( ?(address|addr|id))?|mail|smtp addr|courriel|correo( electronico)?",
    # The later look-aheads pass over icon@2x.png and git@host.org:path.
    (
        ValuePattern(
            r"(?=[^@]*+@).*?[\w+]@[\w-]+(\.[\w-]+)*\.(?!png|jpe?g|svg)[a-z]{2,}+(?![:/\w]|\.\w).*",
            SOME,
        ),
    ),
    _PSEUDONYM,
)
IBAN = Category(
    "bank account numbers",
    rf"(iban|bank ?account){_NUMBER}|(konto|rekening) ?(nummer|nr)",
    (ValuePattern(r"[a-z]{2}\d\d( ?[a-z\d]){11,30}", SOME, iban.is_valid),),
    _PSEUDONYM,
)
CARD = Category(
    "card numbers",
    rf"((credit|debit|payment) ?card){_NUMBER}|(card|cc) ?(number|num|no|nr)|ccn"
    rf"|kreditkarten?{_NUMBER}|kartennummer|(numero|num) (de )?(tarjeta|carte|cartao)",
    (
        ValuePattern(r"\d{4}([ -]\d{4}){3}|\d{4}[ -]\d{6}[ -]\d{4,5}", MOST, _is_card),
        *_checked(r"\d{13,19}", _is_card),
    ),
    _LAST_FOUR,
    may_be_number=True,
)
NATIONAL_ID = Category(
    "national ids",
    r"(ssn|social ?security|national ?(id|identity|insurance)|tax ?(payer ?)?id|passport|nino|bsn"
    rf"|pesel|cpf|dni|aadhaa?r|personnummer|codice ?fiscale|drivers? ?licen[cs]e|nif|curp"
    rf"|pasaporte|passeport|securite sociale|steuer ?id|sozialversicherungs|ausweis){_NUMBER}",
    (
        ValuePattern(r"\d{3}-\d\d-\d{4}", MOST, ssn.is_valid),
        ValuePattern(r"[a-ceghj-pr-tw-z]{2}( ?\d\d){3} ?[a-d]", NEARLY_ALL),
        ValuePattern(r"\d{3}\.\d{3}\.\d{3}-\d\d", MOST, cpf.is_valid),
        ValuePattern(r"[a-z]{6}\w{9}[a-z]", MOST, codicefiscale.is_valid),
        ValuePattern(r"\d{8}-?[a-z]", MOST, dni.is_valid),
        ValuePattern(r"[xyz]-?\d{7}-?[a-z]", MOST, nie.is_valid),
        ValuePattern(r"\d{6}[-+a]\d{3}\w", MOST, hetu.is_valid),
        ValuePattern(r"\d{17}[\dx]", MOST, ric.is_valid),
        *_checked(_digits("8"), bsn.is_valid, sin.is_valid),
        *_checked(_digits("9"), nhs.is_valid, personnummer.is_valid),
        *_checked(_digits("10"), cpf.is_valid, idnr.is_valid, pesel.is_valid),
        *_checked(_digits("10"), nn.is_valid, fodselsnummer.is_valid),
        *_checked(_digits("11"), aadhaar.is_valid, personnummer.is_valid),
        *_checked(_digits("12"), ahv.is_valid, south_african.is_valid),
        *_checked(_digits("14"), nir.is_valid),
    ),
    _PSEUDONYM,
    may_be_number=True,
    other_scripts=("身份证", "身份证号", "マイナンバー", "주민등록번호", "паспорт", "снилс"),
)
PHONE = Category(
    "phone numbers",
    r"((tele|mobile|cell)?phone|tel|mobile?|fax|msisdn|telefon[eo]?|telefoon|handy|movil|celular"
    rf"|cellulare){_NUMBER}|(contact|cell) (number|no)|rufnummer",
    (
        ValuePattern(
            r"(?!\+\d+\.\d+$)\+[1-9]([ ().-]{0,2}\d){8,14}|(\(\d{3}\) ?|\d{3}-)\d{3}-\d{4}", MOST
        ),
    ),
    _LAST_FOUR,
    may_be_number=True,
    other_scripts=("電話", "電話番号", "电话", "手机", "手机号", "전화번호", "телефон", "телефона"),
)
PERSON = Category(
    "personal names",
    rf"{PART_OF_NAME}|(full|nick|billing|ship(ping)?|(card ?)?holder|{PEOPLE}) ?({NAME})"
    rf"|({NAME}) ((of|de|del|du|do) )?({PEOPLE}|completo?)",
    (),
    _PSEUDONYM,
    other_scripts=("氏名", "姓名", "성명", "фамилия", "отчество", "фио"),
)
STREET = Category(
    "street addresses",
    r"(?<!ip )(?<!mac )(?<!web )(?<!host )(?<!remote )(?<!server )(?<!memory )(?<!contract )"
    r"(address|addr|adresse|street|strasse|stras|anschrift|adres|straat|direccion|domicilio|calle"
    r"|endereco|indirizzo)( ?line)?",
    (
        ValuePattern(
            r"\d+\w?,? .*\b(street|st|avenue|ave|road|rd|lane|ln|drive|boulevard|blvd|rue)\b.*"
            r"|.*(straße|strasse|str\.|straat|gatan) \d+.*",
            MOST,
        ),
    ),
    _PSEUDONYM,
    other_scripts=("住所", "住址", "地址", "주소", "адрес"),
)
BIRTH = Category(
    "birth dates",
    r"birth ?(date|day|dt)|date ?of ?birth|dob|born( (on|at))?|geburts(datum|tag)|gbdat"
    r"|geboortedatum|(fecha|date|data) ?((de|di) ?)?(nacimiento|naissance|nascimento|nascita)",
    (),
    ("truncate {} year",),
    may_be_number=True,
    may_be_key=False,
    other_scripts=("生年月日", "出生日期", "생년월일", "дата рождения"),
)
PASSWORD = Category(
    "passwords",
    r"(password|passwd|passphrase|passwort|pwd|kennwort|contrasena|mot de passe|senha|wachtwoord"
    r"|secret|(api|secret|private) ?key|(api|access|auth|refresh|reset|session) ?token|cv[cv])"
    r"( ?(hash|digest|salt))?",
    (ValuePattern(r"\$(2[aby]|argon2id?|scrypt|[156y])\$\S{20,}|pbkdf2_sha\d+\$\S{20,}", SOME),),
    ("drop {}",),
    may_be_key=False,
    other_scripts=("パスワード", "密码", "비밀번호", "пароль"),
)

CATEGORIES = (EMAIL, IBAN, CARD, NATIONAL_ID, PASSWORD, PHONE, BIRTH, STREET, PERSON)
"""The first that fits wins: `email_address` is no street address."""
