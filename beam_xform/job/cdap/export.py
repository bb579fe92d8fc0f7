"""The shape of an export. It holds passwords, so no part of it has a telling repr."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from beam_xform.job import document
from beam_xform.job.fields import Name, Surroundings
from beam_xform.model import names

_TRUNCATE = "TRUNCATE_TABLE"


class Part(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="allow",
        frozen=True,
        defer_build=True,
        hide_input_in_errors=True,
    )
    protective: ClassVar[tuple[str, ...]] = ()
    """Keys without which more data would go out."""

    def __repr_args__(self) -> list[tuple[str | None, Any]]:
        return []

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return content
        return {key: value for key, value in content.items() if value is not None}

    @model_validator(mode="after")
    def _has_no_slip(self) -> Self:
        """CDAP's versions add keys of their own, so only a near miss can be refused."""
        for key in self.model_extra or {}:
            if key in self.protective:
                raise ValueError(f'has {names.quote(key)} outside "config". Move it there')
            if meant := names.closest(key, self.protective):
                raise ValueError(f"has {names.quote(key)}. Spell it {names.quote(meant)}")
        return self

    def others(self) -> Iterator[str]:
        """The keys that are set, and mean nothing here."""
        return (key for key, value in (self.model_extra or {}).items() if value)


class Plugin(Part):
    name: Name
    type: Name
    properties: dict[str, Any] = {}


class Stage(Part):
    name: Name
    plugin: Plugin

    def __str__(self) -> str:
        return f"{names.quote(self.name)} (plugin {names.quote(self.plugin.name)})"


class Connection(Part):
    start: str = Field(alias="from")
    to: str


class Column(Part):
    name: Name


class Blacklisting(Part):
    dml_blacklist: tuple[Literal["INSERT", "UPDATE", "DELETE"], ...] = ()
    ddl_blacklist: tuple[str, ...] = ()

    @property
    def ignored(self) -> list[str]:
        """As a job's "dmlBlacklist". To CDAP, a truncate is DDL."""
        return [*self.dml_blacklist, *["TRUNCATE"] * (_TRUNCATE in self.ddl_blacklist)]

    def others(self) -> Iterator[str]:
        yield from super().others()
        yield from (f"ddlBlacklist.{kind}" for kind in self.ddl_blacklist if kind != _TRUNCATE)


class Table(Blacklisting):
    protective = ("columns",)

    table: Name
    database: str = ""
    schema_name: str = Field(default="", alias="schema")
    columns: tuple[Column, ...] = ()


class ColumnTransformation(Part):
    directive: str
    column_name: str = ""


class TableTransformation(Part):
    protective = ("columnTransformations",)

    table_name: Name
    column_transformations: tuple[ColumnTransformation, ...] = ()


class Config(Blacklisting):
    protective = ("tables", "tableTransformations")

    stages: tuple[Stage, ...]
    description: str = ""
    connections: tuple[Connection, ...] = ()
    post_actions: tuple[Stage, ...] = ()
    tables: tuple[Table, ...] = ()
    table_transformations: tuple[TableTransformation, ...] = ()


class Export(Part):
    protective = ("tables", "tableTransformations")

    config: Config
    name: str = ""
    label: str = ""
    description: str = ""


def read_export(content: dict[str, Any]) -> Export:
    if "config" in content:
        return document.parse(Export, content, Surroundings())
    return Export(config=document.parse(Config, content, Surroundings()))
