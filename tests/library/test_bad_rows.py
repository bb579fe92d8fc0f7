"""Transform(…).with_exception_handling()"""

from decimal import Decimal

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms.window import FixedWindows, TimestampedValue

from beam_xform import JobError, Transform

DIRECTIVES = ["mask to[].n left * 1", "bucket age 10"]
TOO_LOW = "bucket cannot take a number whose band starts below its type's range"


def test_bad_rows_hold_only_the_reason_the_directive_and_what_is_kept():
    rows = [
        {"id": 1, "age": 37, "to": [{"n": "ab"}, {"n": "cd"}]},
        {"id": 2, "age": -(2**63) + 1, "to": [], "note": "SECRET"},
        {"id": 3, "age": "SECRET", "to": []},
        {"id": 4, "age": 1, "to": [{"n": "SECRET"}, {}]},
        {"id": 5, "to": []},
    ]
    with beam.Pipeline("FnApiRunner") as pipeline:
        timed = (
            pipeline | beam.Create(rows) | beam.Map(lambda row: TimestampedValue(row, row["id"]))
        )
        transform = Transform(DIRECTIVES).with_exception_handling(keep=["id"])
        good, bad = timed | beam.WindowInto(FixedWindows(60)) | transform
        assert_that(
            good, equal_to([{"id": 1, "age": 30, "to": [{"n": "a*"}, {"n": "c*"}]}]), "good"
        )

        def summary(element, at=beam.DoFn.TimestampParam):
            assert list(element) == ["reason", "directive", "id"]
            assert "SECRET" not in str(element)
            return element["id"], int(at), element["directive"], element["reason"].split()[0]

        expected = [
            (2, 2, "bucket age", "bucket"),
            (3, 3, "bucket age", "bucket"),
            (4, 4, None, "An"),
            (5, 5, "bucket age", "There"),
        ]
        assert_that(bad | beam.Map(summary), equal_to(expected), "bad")


def test_the_bad_rows_of_a_batch():
    ages = pa.array([Decimal(5), Decimal(15), Decimal(-99)], pa.decimal128(2, 0))
    batch = pa.record_batch({"id": [1, 2, 3], "age": ages})
    transform = Transform(["filter id > 1", "bucket age 10"]).with_exception_handling(keep=["id"])
    with beam.Pipeline("FnApiRunner") as pipeline:
        good, bad = pipeline | beam.Create([batch]) | transform
        assert_that(
            good | beam.FlatMap(lambda b: b.to_pylist()), equal_to([{"id": 2, "age": 10}]), "good"
        )
        assert_that(bad, equal_to([{"reason": TOO_LOW, "directive": "bucket age", "id": 3}]), "bad")


def test_without_handling_a_bad_row_fails_its_bundle():
    with pytest.raises(Exception, match=TOO_LOW), beam.Pipeline("FnApiRunner") as pipeline:
        _ = pipeline | beam.Create([{"age": -(2**63) + 1}]) | Transform(["bucket age 10"])


def test_keep_cannot_take_the_place_of_the_reason():
    with pytest.raises(JobError, match='cannot name "reason"'):
        Transform(["drop a"]).with_exception_handling(keep=["reason"])
