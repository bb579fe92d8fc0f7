"""Finds the one format of a table's files. A file that does not fit stops the run."""

from posixpath import splitext

from beam_xform import storage
from beam_xform.connectors.files import file_names
from beam_xform.connectors.files.file_list import FileList
from beam_xform.connectors.files.formats import FORMATS
from beam_xform.errors import JobError, invalid
from beam_xform.job.spec import FileFormat
from beam_xform.model import names

_MAGIC: dict[bytes, FileFormat] = {b"PAR1": "parquet", b"Obj\x01": "avro"}
_CHOOSE = 'Or choose the table\'s files with "path", or leave the table out of "tables".'


def data_files(files: FileList, given: FileFormat | None) -> tuple[list[str], FileFormat]:
    """The files that may hold rows, and their format."""

    def is_empty(path: str) -> bool:
        """Spark and Hive write a file of no bytes for a task that has no rows."""
        return file_names.is_part(path) and storage.is_empty(path)

    def format_of(path: str) -> FileFormat:
        with files.reading(path):
            return _format_of(path, given)

    empty = storage.each(files.paths, is_empty)
    paths = [path for path, is_so in zip(files.paths, empty, strict=True) if not is_so]
    paths = paths or list(files.paths)
    examples = dict(zip(storage.each(paths, format_of), paths, strict=True))
    if len(examples) > 1:
        listing = names.listing(map(files.shown, examples.values()))
        raise _refusal(f"{listing} are in one table, but not of one format. Make them so.")
    return paths, next(iter(examples))


def _format_of(path: str, given: FileFormat | None) -> FileFormat:
    if path.endswith("/"):
        raise _refusal(f"{path} is a folder that cannot be listed. Give this account access.")
    if extension := file_names.unreadable_extension(path):
        raise _refusal(
            f"{path} cannot be read, as it is {extension}. Save it as one of {', '.join(FORMATS)}, "
            "plain or with gzip."
        )
    named = file_names.named_format(path)
    if given and not _may_hold(path, named, given):
        raise _refusal(f'{path} does not have the name of the "format" {given}. Move it away.')
    if file_format := given or named or _format_by_magic(path):
        return file_format
    raise _refusal(f'The name of {path} does not show its format. Set "format" in "source".')


def _may_hold(path: str, named: FileFormat | None, given: FileFormat) -> bool:
    """Exports of text also end in .txt, or end in .csv and hold tabs."""
    if splitext(path)[1].lower() == ".json":
        return given == "jsonl"
    return named in (None, given) or {named, given} == {"csv", "tsv"}


def _format_by_magic(path: str) -> FileFormat | None:
    """Hive and Athena give their Parquet and Avro files no extension."""
    with storage.open_file(path) as file:
        return _MAGIC.get(file.read(4))


def _refusal(problem: str) -> JobError:
    return invalid("unknown-format", f"{problem} {_CHOOSE}")
