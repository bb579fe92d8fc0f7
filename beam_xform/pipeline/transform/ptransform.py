"""The public PTransform: pack the elements, run the chain, unpack them."""

from collections.abc import Mapping, Sequence
from typing import Any

import apache_beam as beam

from beam_xform.model.chunk import Chunk
from beam_xform.pipeline.directives import apply_directives
from beam_xform.pipeline.transform import element_types
from beam_xform.pipeline.transform.lookups import Limits, side_input, within_limits
from beam_xform.pipeline.transform.packing import Pack, Unpack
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

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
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
        chunks = rows | "Pack" >> beam.ParDo(Pack(self.label, planner)).with_output_types(Chunk)
        directives = list(map(MayEnter.if_needed, planner.directives))
        chunks = apply_directives(chunks, directives, side_inputs)
        chunks = within_limits(chunks, Limits.of(lookups))
        unpack = beam.ParDo(Unpack(retyped=new_type is not None))
        return chunks | "Unpack" >> unpack.with_output_types(output_type)
