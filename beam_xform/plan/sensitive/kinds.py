"""The kinds of personal data: what their columns are called, how their values look, what to do."""

import ipaddress
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum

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
SHIFT, REDACT = "shift 180", "redact"
"""Each is completed with other columns of its table."""
NO_NAME = "(?!)"


@dataclass(frozen=True)
class ValuePattern:
    pattern: str
    """What a whole value matches."""
    share: int
    """The percentage of distinct values that must have it. Chance passes a check digit once in
    ten, so a shape that has little else needs nearly all of them, and several."""
    check: Callable[[str], bool] = bool


@dataclass(frozen=True, eq=False)
class Category:
    plural: str
    names: str
    """How a column's name ends, as a pattern over its lower-case words."""
    shapes: tuple[ValuePattern, ...]
    remedies: tuple[str, ...]
    """Directives without their column. The first that fits is proposed."""
    stand_ins: tuple[str, ...] = ()
    """Those that leave realistic values, which a policy tries first."""
    may_be_text: bool = True
    may_be_number: bool = False
    may_be_date: bool = False
    may_be_key: bool = True
    is_code: bool = False
    """Whether its values are written in ASCII, and each stands for one person or account."""
    other_scripts: tuple[str, ...] = ()
    """How the name ends where it is not in Latin letters, in lower case."""
    vague_names: Mapping["Setting", str] = field(default_factory=dict)
    """Whole names that count only in rows of that setting."""


class Setting(StrEnum):
    """What a table's or record's rows are. The value is the reason that is given."""

    PEOPLE = "as its rows are about people"
    ACTIVITY = "as its rows belong to people"
    HEALTH = "as its rows are about health care"


PATIENTS = r"patient(en|in)?|paciente|pazient[ei]"
PEOPLE = (
    r"customer|client|user|employee|staff|person|people|contact|member|student|passenger"
    r"|guest|subscriber|applicant|candidate|owner|recipient|buyer|teacher|donor|dependent"
    r"|pupil|learner|borrower|cosigner|guarantor|volunteer|participant"
    r"|doctor|physician|clinician|practitioner|nurse|guardian|beneficiary|beneficiaries"
    r"|cliente|clienti|usuario|empleado|utilisateur|employe|utente|utenti"
    r"|kunden?|benutzer|mitarbeiter|personen|mitglied(er)?|bewerber|ae?rzte?"
    rf"|klant(en)?|medewerker|{PATIENTS}"
)
"""What tables and records of people are called."""
WRITINGS = r"ticket|message|comment|review|note|e ?mail|chat|complaint|nachricht(en)?"
"""What tables of the things that people write are called."""
HEALTH = rf"{PATIENTS}|insurance|insurer|claim|coverage|payer|diagnosis|krankenkasse"
"""Words that tell of health care, anywhere in the name of a table or of one of its columns."""
NAME = r"name|nombres?|nome?|naam"
_RELATED = (
    r"mother|father|spouse|manager|supervisor|author|sender|insured|attendee|driver|kin|payee"
)
_ROLES = r"guardian|mother|father|spouse|gp|doctor|physician|attending|surgeon"
"""A column of text that is called by one of these alone says who that is."""

_PSEUDONYM = ("anonymize",)
_LAST_FOUR = ("mask right * 4 strict", *_PSEUDONYM)
_NUMBER = "( ?(number|num|no|nr|nummer))?"
_ID = " ?(id|number|num|no|nr|nummer)"


def _digits(count: str) -> str:
    return rf"\d([ .-]?\d){{{count}}}"


def _checked(pattern: str, *checks: Callable[[str], bool]) -> list[ValuePattern]:
    return [ValuePattern(pattern, NEARLY_ALL, check) for check in checks]


def _is_card(value: str) -> bool:
    digits = re.sub(r"\D", "", value)
    issued = r"4\d{12}(\d{3}){0,2}|(5[1-5]|2[2-7]|35)\d{14}|3[47]\d{13}|3[068]\d{12}|6\d{15,18}"
    return bool(re.fullmatch(issued, digits)) and luhn.is_valid(digits)


def _is_ip(value: str) -> bool:
    """Four small numbers are more likely a version, and eight pairs of digits a device's id."""
    with suppress(ValueError):
        return bool(ipaddress.ip_address(value) and re.search(r"\w{3}|::", value))
    return False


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
    ("fake email",),
    is_code=True,
)
IBAN = Category(
    "bank account numbers",
    rf"(iban|bank ?account){_NUMBER}|(account|acct) ?(number|num|no|nr)"
    r"|(konto|rekening) ?(nummer|nr)",
    (ValuePattern(r"[a-z]{2}\d\d( ?[a-z\d]){11,30}", SOME, iban.is_valid),),
    _PSEUDONYM,
    ("fake iban", "scramble"),
    may_be_number=True,
    is_code=True,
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
    ("fake card", "scramble"),
    may_be_number=True,
    is_code=True,
)
NATIONAL_ID = Category(
    "national ids",
    r"(ssn|social ?security|national ?(id|identity|insurance)|tax ?(payer ?)?id|passport|nino|bsn"
    rf"|pesel|cpf|dni|aadhaa?r|personnummer|codice ?fiscale|drivers? ?licen[cs]e|nif|curp"
    rf"|pasaporte|passeport|securite sociale|steuer ?id|sozialversicherungs"
    rf"|(personal)?ausweis|reisepass){_NUMBER}|(ni|sv|steuer) ?(number|no|nr|nummer)"
    r"|ssn ?last( four)?",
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
    ("scramble",),
    may_be_number=True,
    is_code=True,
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
    ("fake phone", "scramble"),
    may_be_number=True,
    is_code=True,
    other_scripts=("電話", "電話番号", "电话", "手机", "手机号", "전화번호", "телефон", "телефона"),
)
HEALTH_ID = Category(
    "health identifiers",
    rf"(mrn|nhs|npi|mbi|hicn|kvnr|lanr|nhi|medicare|medicaid){_NUMBER}"
    rf"|(medical|health) ?record{_ID}"
    rf"|(insurance|insured|health ?(plan|card)|medicare|medicaid|chart|hospital|dea|chi) ?"
    rf"(number|num|no|nr)|(insurance|health ?plan) ?(member|policy|subscriber){_ID}"
    r"|policy ?(number|num|no|nr)|(patient(en)?|pt) ?(number|no|nr|nummer)"
    r"|(kranken)?versicher(ten|ungs) ?(nummer|nr|id)|fall ?(nummer|nr)",
    (),
    _PSEUDONYM,
    ("scramble",),
    may_be_number=True,
    is_code=True,
    vague_names={Setting.HEALTH: rf"(member|subscriber|beneficiary|insurance){_ID}"},
)
IP = Category(
    "IP addresses",
    r"(ip|ipv [46])( ?(address|addr|adresse))?|remote ?addr(ess)?|forwarded for",
    (ValuePattern(r"\d+(\.\d+){3}|[\da-f]*:[\da-f:.]+", MOST, _is_ip),),
    _PSEUDONYM,
    ("fake ip",),
    may_be_number=True,
)
POSTCODE = Category(
    "postcodes",
    r"(post(al)?|zip) ?code|zip|plz|postleitzahl|cod(e|igo) postal|cep",
    (
        ValuePattern(
            r"[a-z]{1,2}\d[a-z\d]? \d[abd-hjlnp-uw-z]{2}|[a-z]\d[a-z] \d[a-z]\d", NEARLY_ALL
        ),
    ),
    ("mask left * 2 strict", "bucket 1000"),
    ("fake postcode",),
    may_be_number=True,
    may_be_key=False,
    other_scripts=("郵便番号", "邮编", "우편번호"),
)
FIRST_NAME = Category(
    "personal names",
    r"(first|middle|given|fore|f|preferred) ?name|name (first|middle|given)|(vor|ruf)name|prenom"
    r"|voornaam",
    (),
    _PSEUDONYM,
    ("fake first-name",),
    vague_names={Setting.PEOPLE: "first|given"},
)
LAST_NAME = Category(
    "personal names",
    r"(last|family|maiden|sur|l) ?name|name (last|family)|(nach|familien|geburts)name"
    r"|nom de famille|apellido( [pm]aterno)?|sobrenome|cognome|achternaam",
    (),
    _PSEUDONYM,
    ("fake last-name",),
    vague_names={Setting.PEOPLE: "last|family"},
    other_scripts=("фамилия",),
)
USERNAME = Category(
    "user names",
    r"username|(login|screen|benutzer) ?name",
    (),
    _PSEUDONYM,
    ("fake username",),
    vague_names={Setting.PEOPLE: "login|handle"},
)
PERSON = Category(
    "personal names",
    rf"(full|nick|legal|billing|ship(ping)?|(card ?)?holder|{PEOPLE}|{_RELATED})s? ?({NAME})"
    rf"|({NAME}) ((of|de|del|du|do) )?({PEOPLE}|completo?)|name on card|next of kin"
    r"|emergency contact|contact person|(card|account) ?holder|ansprechpartner|kontoinhaber"
    r"|nok|notfallkontakt",
    (),
    _PSEUDONYM,
    ("fake name",),
    other_scripts=("氏名", "姓名", "성명", "отчество", "фио"),
    vague_names={
        Setting.PEOPLE: rf"(display ?)?({NAME})|aka|alias(es)?|{_ROLES}",
        Setting.HEALTH: _ROLES,
    },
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
    ("fake street",),
    other_scripts=("住所", "住址", "地址", "주소", "адрес"),
)
BIRTH = Category(
    "birth dates",
    r"birth ?(date|day|dt)|date ?of ?birth|d ?o ?b|born( (on|at))?|geburts(datum|tag)|gbdat"
    r"|geboortedatum|(fecha|date|data) ?((de|di) ?)?(nacimiento|naissance|nascimento|nascita)",
    (),
    ("truncate year",),
    (SHIFT,),
    may_be_number=True,
    may_be_date=True,
    may_be_key=False,
    other_scripts=("生年月日", "出生日期", "생년월일", "дата рождения"),
)
PASSWORD = Category(
    "passwords",
    r"(password|passwd|passphrase|passwort|pwd|kennwort|contrasena|mot de passe|senha|wachtwoord"
    r"|secret|(api|secret|private) ?key|cv[cv]"
    r"|(api|access|auth|refresh|reset|session|remember|confirmation|invite|unlock) ?token)"
    r"( ?(hash|digest|salt))?",
    (ValuePattern(r"\$(2[aby]|argon2id?|scrypt|[156y])\$\S{20,}|pbkdf2_sha\d+\$\S{20,}", SOME),),
    ("drop", "set !"),
    may_be_key=False,
    vague_names={Setting.PEOPLE: "pin"},
    other_scripts=("パスワード", "密码", "비밀번호", "пароль"),
)

CARE_DATE = Category(
    "dates of care",
    r"(admission|admit|discharge|death) ?(date|dt)|date of (admission|discharge|death)"
    r"|(aufnahme|entlass(ungs)?|sterbe)datum",
    (),
    ("truncate year",),
    (SHIFT,),
    may_be_date=True,
    may_be_key=False,
)
"""In the rows of a patient, every date is one."""
AGE = Category(
    "ages",
    NO_NAME,
    (),
    ("clamp - 90",),
    may_be_text=False,
    may_be_number=True,
    may_be_key=False,
    vague_names={Setting.PEOPLE: "age|alter|edad", Setting.HEALTH: "(patient )?age( at .*)?"},
)
PAY = Category(
    "salaries",
    r"(?<!min )(?<!max )(salary|(jahres|monats|brutto)?gehalt|salaire|salario)( (amount|eur|usd))?"
    r"|(annual|household) income|(gross|net|base) pay",
    (),
    ("bucket 1000",),
    may_be_number=True,
    may_be_key=False,
)
POSITION = Category(
    "people's positions",
    NO_NAME,
    (),
    ("bucket 0.1",),
    may_be_number=True,
    may_be_key=False,
    vague_names={Setting.PEOPLE: "(home )?(lat|latitude|lon|lng|longitude)"},
)
_WRITTEN = "body|message|text|content|description|subject|summary|reason|details|beschreibung"
FREE_TEXT = Category(
    "free text about people",
    r"(?<!release )(?<!credit )(note|comment|remark|memo|bio|biography|narrative|feedback"
    r"|complaint|transcript|free ?text|cover letter|(medical|family) history|delivery instruction"
    r"|bemerkung(en)?|anmerkung(en)?|notiz(en)?|kommentar|freitext|anamnese|befund|commentaire"
    r"|observaciones|comentario|opmerking(en)?)( ?text)?",
    (),
    (REDACT,),
    may_be_key=False,
    other_scripts=("備考", "备注", "비고", "комментарий", "примечание"),
    vague_names={Setting.PEOPLE: f"{_WRITTEN}|about( me)?", Setting.ACTIVITY: _WRITTEN},
)
DERIVED = Category("what another column hides", NO_NAME, (), (), may_be_key=False)
"""A generated column or a copy, which a plan refuses to let out beside its protected original."""

CATEGORIES = (
    *(EMAIL, IBAN, CARD, HEALTH_ID, NATIONAL_ID, PASSWORD, IP, PHONE, BIRTH, CARE_DATE, POSTCODE),
    *(STREET, USERNAME, FIRST_NAME, LAST_NAME, PERSON, AGE, PAY, POSITION, FREE_TEXT),
)
"""The first that fits wins: `email_address` is no street address."""
