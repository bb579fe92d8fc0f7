import json

import pytest

PEOPLE = "id,name,card\n" + "".join(f"{n},Name{n},411111111111{n:04}\n" for n in range(20))
HIDE = ["anonymize name", "mask card right * 4"]


def verdict(project):
    result = project.cli("verify", "--json")
    assert "Name1" not in result.output
    assert "4111111111110" not in result.output
    return result.exit_code, [finding["code"] for finding in json.loads(result.stdout)["findings"]]


@pytest.mark.parametrize(
    ("tamper", "outcome"),
    [
        (lambda rows: rows[::-1], (0, [])),
        (lambda rows: rows[1:], (1, ["missing-rows"])),
        (lambda rows: rows + rows[:1], (1, ["extra-rows"])),
        (lambda rows: rows[1:] + rows[1:2], (1, ["changed-rows"])),
        (lambda rows: ["1" + rows[0][1:], "0" + rows[1][1:], *rows[2:]], (1, ["changed-rows"])),
        (lambda rows: PEOPLE.splitlines()[1:], (1, ["changed-rows", "leak", "leak"])),
    ],
    ids=["reordered", "missing", "extra", "one for another", "swapped cells", "the source"],
)
def test_the_target_must_hold_exactly_the_jobs_rows(project, tamper, outcome):
    project.write("data/t.csv", PEOPLE)
    project.job(*HIDE).run()
    header, *rows = project.text().splitlines()
    project.parts()[0].write_text("\n".join([header, *tamper(rows)]))
    assert verdict(project) == outcome


@pytest.mark.parametrize(
    ("cells", "outcome"),
    [
        ([f"NAME{n}" for n in range(20)], (1, ["leak"])),
        (["paid with 4111111111110007 today", *map(str, range(100, 130))], (1, ["leak"])),
        (["Name1", *(f"Composer{n}" for n in range(30))], (0, ["chance-match"])),
        ([{"people": [{"who": f"Name{n}"}]} for n in range(20)], (1, ["leak"])),
        (["Nobody"], (0, [])),
    ],
    ids=["a copy", "a stray card number", "chance", "nested", "nothing"],
)
def test_protected_values_in_another_table(project, cells, outcome):
    project.write("data/t.csv", PEOPLE)
    project.write("data/u.jsonl", "".join(json.dumps({"note": cell}) + "\n" for cell in cells))
    project.job(*HIDE, tables="*").run()
    assert verdict(project) == outcome
    project.job(*HIDE, tables="*", allowUnmasked=["u.note"])
    assert verdict(project) == (0, [])


def test_the_slice_of_a_composite_key_is_protected_too(project):
    project.write("data/t.csv", "key,user\n" + "".join(f"1_Name{n}_2,Name{n}\n" for n in range(9)))
    project.job('calculate u ANON_SPLIT(key, "_", 2)', "drop key").run()
    assert verdict(project) == (1, ["leak"])


def test_needs_a_finished_run_with_this_key(project, monkeypatch):
    project.write("data/t.csv", PEOPLE)
    assert "Run the job first" in project.job(*HIDE).failure(1, command="verify")
    project.run()
    monkeypatch.setenv("BEAM_XFORM_KEY", "another key of sixteen bytes")
    assert "another key" in project.failure(1, command="verify")
