"""The file formats, and which one a file's name stands for."""

from dataclasses import dataclass
from posixpath import basename, splitext

from beam_xform.connectors.files.formats.avro import AvroReader, AvroWriter
from beam_xform.connectors.files.formats.base import Reader, Writer, is_gzip
from beam_xform.connectors.files.formats.csv import CsvReader, CsvWriter, TsvReader, TsvWriter
from beam_xform.connectors.files.formats.jsonl import JsonlReader, JsonlWriter
from beam_xform.connectors.files.formats.parquet import ParquetReader, ParquetWriter
from beam_xform.job.spec import FileFormat


@dataclass(frozen=True)
class Format:
    reader: type[Reader]
    writer: type[Writer]


FORMATS: dict[FileFormat, Format] = {
    "csv": Format(CsvReader, CsvWriter),
    "tsv": Format(TsvReader, TsvWriter),
    "jsonl": Format(JsonlReader, JsonlWriter),
    "parquet": Format(ParquetReader, ParquetWriter),
    "avro": Format(AvroReader, AvroWriter),
}
_EXTENSIONS: dict[str, FileFormat] = {".ndjson": "jsonl", **{f".{name}": name for name in FORMATS}}


def _stem_and_extension(path: str) -> tuple[str, str]:
    return splitext(basename(path)[: -len(".gz") if is_gzip(path) else None])


def stem(path: str) -> str:
    return _stem_and_extension(path)[0]


def format_of(path: str) -> FileFormat | None:
    return _EXTENSIONS.get(_stem_and_extension(path)[1].lower())
