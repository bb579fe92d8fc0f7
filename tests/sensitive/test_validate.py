"""The warning of personal columns that go out in clear."""

import json
from datetime import date

import pyarrow as pa
import pytest

from beam_xform.plan.sensitive import survey

CARDS = ["4111111111111111", "5555555555554444", "378282246310005"]


def flagged(project):
    findings = json.loads(project.succeeds("validate", "--json").stdout)["findings"]
    return {f["column"]: f["message"] for f in findings if f["code"] == "sensitive-in-clear"}


def with_columns(project, table="t", **columns):
    project.write(f"data/{table}.parquet", pa.table(columns))
    return project.job()


def test_values_give_a_column_away_whatever_its_name(project):
    columns = {
        "e-mail addresses": ["ada@example.com", "call me, or BOB@mail.example.org.", None],
        "phone numbers": ["+49 30 901820", "(202) 555-0141", "202-555-0178"],
        "card numbers": ["4111 1111 1111 1111", "5555-5555-5555-4444", None],
        "national ids": ["536-90-4399", "234-56-7890", None],
        "bank account numbers": ["DE89 3704 0044 0532 0130 00", "GB82WEST12345698765432", None],
        "street addresses": ["12 Mill Lane", "Hauptstraße 5", "1 Main St."],
        "passwords": ["$2b$12$" + "a" * 53, None, None],
    }
    found = flagged(with_columns(project, **{f"c{n}": v for n, v in enumerate(columns.values())}))
    for n, (kind, values) in enumerate(columns.items()):
        assert f"seems to hold {kind}, going by its values" in found[f"c{n}"]
        assert not any(value in found[f"c{n}"] for value in filter(None, values))


def test_check_digits_tell_ids_from_other_numbers(project):
    with_columns(
        project,
        cards=list(map(int, CARDS)),
        dutch=["111222333", "123456782", "999999990"],
        spanish=["12345678Z", "00000000T", None],
        not_cards=[str(int(card) + 1) for card in CARDS],
        not_dutch=["111222335", "123456789", "999999991"],
        mistyped=["DE88370400440532013000", None, None],
    )
    assert list(flagged(project)) == ["cards", "dutch", "spanish"]


def test_names_give_a_column_away_however_they_are_spelt(project):
    personal = [
        *("E-Mail", "customeremail", "EMAIL_ADDRESS", "homePhone", "phone_2", "Fax", "SSN"),
        *("passport_no", "IBAN", "CardNumber", "First Name", "surname", "Prénom", "Straße"),
        *("address_line_1", "BillingAddress", "date_of_birth", "DOB", "password_hash"),
        *("ShipName", "owner_name", "name_of_patient", "email_primary", "contact_number"),
        *("api_key", "accessToken", "client_secret", "CVV", "Email 必須"),
        *("ip_address", "lastLoginIp", "MRN", "nhs_number", "provider_npi", "ZIP", "PLZ", "notes"),
    ]
    harmless = [
        *("email_verified", "phone_type", "address_id", "zip_size", "password_changed_at"),
        *("product_name", "filename", "hotel", "microphone", "adobe", "name_length"),
        *("secretary", "token_count", "sort_key", "nombre_producto", "имя файла", "商品名"),
        *("release_notes", "ship", "tip", "note_id"),
    ]
    columns = {name: ["some", "text"] for name in personal + harmless}
    assert list(flagged(with_columns(project, **columns))) == personal


@pytest.mark.parametrize(
    "header",
    [
        "Name,Vorname,Handynummer,Anschrift,Geburtstag,Kennwort",
        "nombre,apellidos,teléfono_cliente,dirección,fecha_nacimiento,contraseña",
        "nom,prénom,téléphone,adresse,date_de_naissance,mot_de_passe",
        "nome,sobrenome,celular,endereço,data_de_nascimento,senha",
        "nome_cliente,cognome,cellulare,indirizzo,DataDiNascita,password",
        "naam,achternaam,telefoonnummer,adres,geboortedatum,wachtwoord",
        "氏名,顧客氏名,電話番号,住所,生年月日,パスワード",
        "姓名,客户姓名,手机号,地址,出生日期,密码",
        "성명,고객성명,전화번호,주소,생년월일,비밀번호",
        "ФИО,Фамилия,Телефон,Адрес,Дата_рождения,Пароль",
    ],
)
def test_names_in_other_languages(project, header):
    columns = header.split(",")
    found = flagged(with_columns(project, **{name: ["some", "text"] for name in columns}))
    holds = ["personal names"] * 2 + ["phone", "street", "birth", "passwords"]
    for column, kind in zip(columns, holds, strict=True):
        assert f"seems to hold {kind}" in found[column]


def test_look_alikes_are_left_alone(project):
    with_columns(
        project,
        send_email=["yes", "no", "no"],
        has_phone=[True, False, True],
        image=["icon@2x.png", "git@example.com:a/b.git", "ssh://git@host.example.com/a"],
        change=["+12.345678901", "+1500", "+3.50"],
        day=["2024-01-31", "2024-02-01", "2024-02-02"],
        epoch=[1700000000, 1700000001, 1700000002],
        name=["Rock", "Jazz", "Blues"],
    )
    assert flagged(project) == {}


def test_a_bare_name_is_personal_only_in_rows_about_people(project):
    with_columns(project, "customers", name=["Ada"])
    with_columns(project, "leads", name=["Bob"], email=["bob@example.com"])
    with_columns(project, "products", name=["Nail"])
    found = {(f["table"], f["column"]) for f in project.findings()}
    assert found == {("customers", "name"), ("leads", "name"), ("leads", "email")}


@pytest.mark.parametrize(
    ("directives", "keys", "warns"),
    [
        (["rename email contact"], {}, True),
        (["filter email not-in x"], {}, True),
        (["map email fakes a b"], {}, True),
        (["map email fakes a b nobody"], {}, False),
        (["rename email e", "mask e left * 1"], {}, False),
        (["anonymize email"], {}, False),
        (["drop email"], {}, False),
        ([], {"columns": ["id"]}, False),
        ([], {"allowUnmasked": ["t.email"]}, False),
    ],
)
def test_only_what_goes_out_in_clear_is_reported(project, directives, keys, warns):
    project.write("data/t.csv", "id,email\n1,ada@example.com\n")
    project.job(*directives, lookups={"fakes": [{"a": "x", "b": "y"}]}, **keys)
    assert list(flagged(project)) == ["email"] * warns


def test_the_warning_fails_only_a_strict_check_and_shows_no_value(project):
    project.write("data/t.csv", "id,email\n1,ada@example.com\n")
    plain, strict = project.job().cli("validate"), project.cli("validate", "--strict")
    assert (plain.exit_code, strict.exit_code) == (0, 1)
    assert 'Add "anonymize email", or list "t.email" under "allowUnmasked".' in plain.stdout
    assert "ada@" not in plain.output


@pytest.mark.parametrize("target", ["jsonl", "parquet"])
def test_the_advice_on_nested_fields_works(project, target):
    row = {
        "id": 1,
        "home": {"street": "Mill"},
        "contacts": [{"kind": "a", "to": "ada@example.com"}],
    }
    project.write("data/t.jsonl", json.dumps(row))
    found = flagged(project.job(target={"format": target}))
    assert list(found) == ["home.street", "contacts[].to"]
    quoted = [message.split('"') for message in found.values()]
    assert project.job(*[q[3] for q in quoted], target={"format": target}).findings() == []
    allowed = [q[5] for q in quoted]
    assert project.job(allowUnmasked=allowed, target={"format": target}).findings() == []


def test_maps_are_looked_into_without_naming_their_keys(project):
    kind = pa.map_(pa.string(), pa.string())
    with_columns(
        project,
        by_key=pa.array([[("ada@example.com", "admin")]], kind),
        by_value=pa.array([[("ada", "+49 30 901820")]], kind),
        born=[date(1969, 7, 20)],
    )
    found = flagged(project)
    assert 'Add "nullify by_key"' in found["by_key"]
    assert 'Add "nullify by_value"' in found["by_value"]
    assert 'Add "truncate born year"' in found["born"]
    assert "ada" not in str(found)


def test_unreadable_rows_leave_the_names_to_go_by(project):
    project.write("data/t.csv", "n,email\n1,a\nsecret,b\n")
    project.job(columns=[{"name": "n", "type": "int"}, "email"])
    assert project.codes() == ["not-sampled", "sensitive-in-clear"]
    assert "secret" not in project.succeeds("validate").output


def test_each_calculation_stands_on_its_own_columns_line(project):
    project.write("data/t.csv", "id,key\n1,AB_CD\n")
    first, second = "calculate a ANON_SUBSTRING(key, 1, 2)", 'calculate b ANON_SPLIT(key, "_", 2)'
    project.job(first, second, "drop key", "rename b c", "mask c left * 4")
    lines = [" ".join(line.split()) for line in project.succeeds("validate").stdout.splitlines()]
    assert lines[3:6] == [
        "key string → (dropped) drop entry 3",
        "(calculated) → a string calculate from key entry 1",
        "(calculated) → c string calculate from key, rename, mask entry 2",
    ]


def test_a_remedy_is_found_once_for_all_the_columns_that_join(project, monkeypatch):
    sizes, remedies = [], survey.remedies

    def counted(cases, **options):
        sizes.append(len(cases))
        return remedies(cases, **options)

    monkeypatch.setattr(survey, "remedies", counted)
    for number in range(5):
        project.write(f"data/t{number}.csv", "email\nada@example.com\nbob@example.com\n")
    assert project.job().codes() == ["sensitive-in-clear"] * 5
    assert sizes == [5]
