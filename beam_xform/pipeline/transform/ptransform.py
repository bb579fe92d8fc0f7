"""The public PTransform: pack the elements, run the chain, unpack them."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self

import apache_beam as beam

from beam_xform.errors import invalid
from beam_xform.model import names
from beam_xform.model.chunk import Chunk
from beam_xform.pipeline.directives import apply_directives
from beam_xform.pipeline.transform import element_types
from beam_xform.pipeline.transform.lookups import Limits, side_input, within_limits
from beam_xform.pipeline.transform.packing import BAD, Pack, Unpack
from beam_xform.pipeline.transform.settings import Settings
from beam_xform.transforms.in_documents import MayEnter


class Transform(beam.PTransform):
    """Applies directives to a PCollection of dicts, Beam rows or pyarrow.RecordBatch.

    The output is of the same kind, and keeps windows, timestamps and every column that no
    directive names. What can be known to be wrong as the pipeline is built raises JobError then.

    Args:
        directives: As in a job file, applied in this order.
        lookups: By name: a list of rows, a file's path or a PCollection, or one of those under
            "rows" in a dict that also has "ignoreCase" or "maxMisses".
        anonymization: "algorithm", "key" and "domain", as in a job file.
    """

    def __init__(
        self,
        directives: Sequence[str | Mapping[str, str]],
        *,
        lookups: Mapping[str, Any] | None = None,
        anonymization: Mapping[str, str | None] | None = None,
    ) -> None:
        super().__init__()
        self._settings = Settings.checked(directives, lookups, anonymization)
        self._keep: Sequence[str] | None = None

    def with_exception_handling(self, *, keep: Sequence[str] = ()) -> Self:
        """Makes the result a pair of PCollections, (good, bad), where a bad row would have failed.

        A bad element is a dict of "reason", "directive" and the fields named in `keep`, as they
        came in. It holds nothing else of its row.
        """
        kept = [keep] if isinstance(keep, str) else list(keep)
        if clash := {"reason", "directive"}.intersection(kept):
            raise invalid("name-clash", f"keep cannot name {names.listing(sorted(clash))}.")
        handling = copy.copy(self)
        handling._keep = kept
        return handling

    def expand(self, rows: beam.PCollection) -> Any:
        planner, lookups = self._settings.planner, self._settings.lookups
        element_types.check_holds_rows(rows.element_type)
        if schema := element_types.schema_of(rows.element_type):
            new_type = element_types.changed_row_type(schema, planner)
            output_type = new_type or rows.element_type
        else:
            new_type, output_type = None, element_types.without_schema(rows.element_type)
        side_inputs: dict[str, Any] = {}
        for used in lookups:
            words = [str(directive.lookup) for directive in used.directives]
            side_inputs |= dict.fromkeys(words, side_input(rows, used, planner))
        chunks, unfit = self._split(rows, "Pack", Pack(self.label, planner, self._keep), Chunk)
        directives = list(map(MayEnter.if_needed, planner.directives))
        chunks = apply_directives(chunks, directives, side_inputs)
        chunks = within_limits(chunks, Limits.of(lookups))
        unpack = Unpack(new_type is not None, self._keep)
        good, rejected = self._split(chunks, "Unpack", unpack, output_type)
        return good if self._keep is None else (good, (unfit, rejected) | "Bad" >> beam.Flatten())

    def _split(
        self, elements: beam.PCollection, label: str, step: beam.DoFn, output_type: Any
    ) -> tuple[beam.PCollection, beam.PCollection | None]:
        if self._keep is None:
            return elements | label >> beam.ParDo(step).with_output_types(output_type), None
        outputs = elements | label >> beam.ParDo(step).with_outputs(BAD, main="good")
        outputs["good"].element_type, outputs[BAD].element_type = output_type, Any
        return outputs["good"], outputs[BAD]
