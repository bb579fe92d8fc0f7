"""A user's folder, and the command line run in it."""

import csv
import hmac
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from click.testing import CliRunner

from beam_xform.cli import main

KEY = "a-test-key-of-more-than-16-bytes"
ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "beam_xform"]


def pseudonym(text, key=KEY):
    return hmac.new(key.encode(), text.encode(), "sha256").hexdigest()


def cli(*arguments):
    """Runs in this process. The result has exit_code, stdout, stderr and output."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def read_rows(path):
    """A file's rows, by readers other than the product's. CSV gives NULL as the empty string."""
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    if path.suffix == ".avro":
        with path.open("rb") as file:
            return list(fastavro.reader(file))
    with path.open(newline="", encoding="utf-8") as file:
        if path.suffix == ".jsonl":
            return [json.loads(line) for line in file]
        header, *rows = csv.reader(file, delimiter="\t" if path.suffix == ".tsv" else ",")
        return [dict(zip(header, row or [""], strict=True)) for row in rows]


@dataclass
class Project:
    """Reads data/, writes out/."""

    folder: Path

    @property
    def out(self):
        return self.folder / "out"

    @property
    def job_path(self):
        return self.folder / "job.json"

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def job(self, *directives, table="t", source=(), target=(), columns=None, **keys):
        job = {
            "source": {"url": "data/", **dict(source)},
            "target": {"url": "out/", **dict(target)},
        }
        if directives:
            job["tableTransformations"] = [
                {"tableName": table, "columnTransformations": directives}
            ]
        if columns:
            job["tables"] = [{"table": table, "columns": columns}]
        self.write("job.json", json.dumps(job | keys))
        return self

    def cli(self, command, *flags):
        return cli(command, self.job_path, *flags)

    def spawn(self, command, *flags, **options):
        """Runs in a process of its own."""
        arguments = [*COMMAND, command, self.job_path, *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(arguments, **pipes | options)

    def run(self, *flags):
        """Runs the job, which must succeed, and gives its report."""
        return json.loads(self.succeeds("run", "--json", *flags).stdout)

    def succeeds(self, command, *flags):
        """Runs a command, which must succeed, and gives its result."""
        result = self.cli(command, *flags)
        assert result.exit_code == 0, result.output
        return result

    def failure(self, status, *flags, command="run"):
        """Runs a command, which must fail with that status, and gives the message."""
        result = self.cli(command, *flags)
        assert result.exit_code == status, result.output
        assert "withheld" not in result.stderr
        return result.stderr

    def previewed(self, *flags):
        """The first table's rows after its directives, without the cost of a pipeline."""
        result = self.succeeds("preview", "--json", "--rows", 10_000, *flags)
        return json.loads(result.stdout)["tables"][0]["after"]

    def findings(self, command="validate", *flags):
        """The command must fail if, and only if, it finds something that counts as an error."""
        result = self.cli(command, "--json", *flags)
        findings = json.loads(result.stdout)["findings"]
        fails = any(f["severity"] == "error" or "--strict" in flags for f in findings)
        assert bool(result.exit_code) == fails, result.output
        return findings

    def codes(self, command="validate", *flags):
        return [finding["code"] for finding in self.findings(command, *flags)]

    def parts(self, table="t"):
        return sorted((self.out / table).glob("part-*"))

    def rows(self, table="t"):
        return [row for part in self.parts(table) for row in read_rows(part)]

    def text(self, table="t"):
        return "".join(part.read_bytes().decode() for part in self.parts(table))

    def snapshot(self):
        """Every file in the target, with its content."""
        files = filter(Path.is_file, self.out.rglob("*"))
        return {str(path.relative_to(self.out)): path.read_bytes() for path in files}
