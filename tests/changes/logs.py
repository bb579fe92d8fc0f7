"""A source's log read through its interface, without the cost of a pipeline."""

import json
import pickle

import pyarrow as pa

from beam_xform.job import Job
from beam_xform.model.change import Op
from beam_xform.plan import Plan

UNCHANGED = "(not in the log)"


class Tail:
    """Follows the log of the project's job from now on."""

    def __init__(self, project):
        self.project = project
        self.replan()
        with self.log.start(None) as start:
            self.position = start.position

    def replan(self):
        self.plan = Plan.of(Job.load(self.project.job_path), launcher_waits=True)
        assert not self.plan.errors
        self.log = pickle.loads(pickle.dumps(self.plan.log))

    def chunks(self):
        if not (until := self.log.end(self.position)):
            return []
        *chunks, position = self.log.read(self.position, until)
        self.position = json.loads(json.dumps(position, sort_keys=True))
        return chunks

    def table(self):
        return pa.Table.from_batches([chunk.batch for chunk in self.chunks()])

    def changes(self):
        """The operation and then the cells of each row."""
        found = []
        for chunk in self.chunks():
            for at, row in enumerate(chunk.batch.to_pylist()):
                flags = {name: chunk.missing.get(name) for name in row}
                cells = [UNCHANGED if f and f[at].as_py() else row[n] for n, f in flags.items()]
                found.append((Op(chunk.operations[at].as_py()).name, *cells))
        return found
