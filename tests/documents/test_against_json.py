"""Finding, replacing and dropping values, held to Python's json module."""

import json
from random import Random

import pyarrow as pa
import pytest

from beam_xform.model import documents
from beam_xform.model.documents import Matches

KEYS = ['"a"', '"b"'] * 3 + ['"A"', '" a "', r'"\u0061"', r'"\tB"', '"a.b"', '"ab"', '""', '"é"']
BARE = ["null", "null", "true", "false", "-0", "1.10", "1e400", "9" * 30]
PATHS = [("a",), ("a", "b"), ("a", None), (None, "a"), ("b", None, "a"), (None, None), ("É",)]


def spaced(random, text):
    return text.join(random.choices(["", "", " ", "\n\t  \r\n"], k=2))


def document(random, steps):
    """It tends to have the shape that the steps expect."""
    if not steps or random.random() < 0.1:
        text = "".join(random.choices('ab"\\{}[],: é😀\n', k=random.randrange(5)))
        string = json.dumps(text, ensure_ascii=random.random() < 0.5)
        if random.random() < 0.8:
            return spaced(random, random.choice([string, random.choice(BARE)]))
        steps = random.choice(PATHS)
    values = [document(random, steps[1:]) for _ in range(random.randrange(4))]
    if steps[0] is None:
        return spaced(random, f"[{','.join(values) or ' '}]")
    members = (f"{spaced(random, random.choice(KEYS))}:{each}" for each in values)
    return spaced(random, f"{{{','.join(members)}}}")


def cell_for(random, steps):
    text = document(random, steps)
    at = random.randrange(len(text))
    damaged = text[:at] + random.choice(["", *'"\\{]:,x\n']) + text[at + 1 :]
    return random.choices([text, damaged, spaced(random, ""), None], [12, 1, 1, 1])[0]


class Members(list):
    """An object, with its repeated keys."""

    def __eq__(self, other):
        return isinstance(other, Members) and list(self) == list(other)


def parsed(text):
    """Numbers keep their spelling."""
    number = lambda digits: ("number", digits)  # noqa: E731
    value = json.loads(text, object_pairs_hook=Members, parse_int=number, parse_float=number)
    json.dumps(value, ensure_ascii=False).encode()  # Half of a surrogate pair is no character.
    return value


def edited(value, steps, drops, found):
    if not steps:
        found.append(value)
        return 'né"w'
    if value is None:
        return None
    if type(value) is not (list if steps[0] is None else Members):
        raise LookupError
    if steps[0] is None:
        return [edited(item, steps[1:], drops, found) for item in value]
    members = Members()
    for key, member in value:
        words = tuple(key.strip().casefold().split("."))
        if words == tuple(step and step.casefold() for step in steps[: len(words)]):
            member = edited(member, steps[len(words) :], drops, found)
            if drops and len(words) == len(steps):
                continue
        members.append((key, member))
    return members


@pytest.mark.parametrize("steps", PATHS, ids=str)
def test_random_documents(steps, monkeypatch):
    random = Random(str(steps))
    for _ in range(60):
        monkeypatch.setattr(documents, "_BLOCK_BYTES", random.choice([200, 1 << 19]))
        column = [cell_for(random, steps) for _ in range(random.randrange(20))]
        compare(column, steps, drops=steps[-1] is not None and random.random() < 0.5)


def compare(column, steps, drops):
    matches = Matches.of(pa.array(["[", *column], pa.string())[1:], steps, with_keys=drops)
    new = pa.repeat("" if drops else r'"né\"w"', len(matches.starts))
    results = matches.replaced(new)
    results.validate(full=True)

    for row, (cell, result) in enumerate(zip(column, results.to_pylist(), strict=True)):
        state = [name for name, rows in matches.rows._asdict().items() if rows[row]]
        if not (cell or "").strip():
            assert (state, result) == ([], cell)
            continue
        found = []
        try:
            expected = edited(parsed(cell), steps, drops, found)
        except ValueError:
            assert state == ["broken"]
        except LookupError:
            assert state == ["misshapen"]
        else:
            assert (state, parsed(result)) == (["sound"], expected)
            assert found or result == cell
            if not drops:
                text = matches.text.filter(matches.row_numbers == row).to_pylist()
                assert list(map(parsed, text)) == found


@pytest.mark.parametrize(
    "column",
    [
        ['{"a":', "1}"],
        ['{"a":', "1} 2"],
        ["1 2", "[", "]"],
        ['"a', 'b"'],
        ["[1", "2]"],
        ["[1", "2],[3]"],
        ['["', '"]'],
        ["[],[]"],
        ["NaN"],
        ["[1,]"],
    ],
)
def test_a_row_cannot_borrow_from_its_neighbours(column):
    assert Matches.of(pa.array(column), ("a",)).rows.broken.all()


def test_the_limit_on_nesting():
    column = ['{"b":' * depth + "1" + "}" * depth for depth in (100, 101, 200_000)]
    assert Matches.of(pa.array(column), ("a",)).rows.broken.tolist() == [False, True, True]
