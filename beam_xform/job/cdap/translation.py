"""A job in the making, and an account of all that the export says and the job does not."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from beam_xform.errors import Finding, JobError, invalid, warning
from beam_xform.job.cdap.export import Config, Stage
from beam_xform.job.document import Overrides
from beam_xform.job.fields import Surroundings
from beam_xform.model import names

MACRO = r"\$\{[^}]*\}"
_AS_IF_UNSET = ("", "false", "auto-detect", "{}")


@dataclass(frozen=True)
class Call:
    path: str
    """The export's."""
    here: Surroundings
    overrides: Overrides = field(default_factory=Overrides)
    runs: bool = True
    """False where the job is only printed, and may have blanks."""


@dataclass
class Translation:
    call: Call
    job: dict[str, Any] = field(default_factory=dict)
    remarks: list[Finding] = field(default_factory=list)
    _used: set[tuple[str, str]] = field(default_factory=set)

    def setting(self, stage: Stage, key: str) -> str:
        """A plugin's property, which thereby counts as having a counterpart."""
        self._used.add((stage.name, key))
        return _text(stage.plugin.properties.get(key))

    def flag(self, stage: Stage, key: str) -> bool:
        """A macro without a value must not pass for false."""
        text = self._filled(self.setting(stage, key))
        if re.search(MACRO, text):
            raise invalid(
                "unsupported-setting",
                f"The stage {stage} has a macro as {names.quote(key)}. Give it true or false "
                "with --param NAME=VALUE.",
            )
        return text.strip().lower() == "true"

    def address(self, stage: Stage, key: str) -> str:
        """A property that goes into a URL, with those macros filled that have a value."""
        text = self.setting(stage, key).strip()
        if "${secure(" in text:
            raise invalid(
                "unsupported-setting",
                f"The stage {stage} keeps {names.quote(key)} secret, but it would be part of a "
                "URL, which messages show. Use a plain macro there, or pass --source or --target.",
            )
        return self._filled(text)

    def _filled(self, text: str) -> str:
        params = self.call.here.params
        return re.sub(MACRO, lambda macro: params.get(macro[0][2:-1], macro[0]), text)

    def set_aside(self, stage: Stage) -> None:
        """The stage is replaced whole, so none of its settings is worth a mention."""
        self._used.update((stage.name, key) for key in stage.plugin.properties)

    def leave_open(self, side: Literal["source", "target"], code: str, problem: str) -> None:
        """A run needs a flag for that side; a printed job gets a macro for it."""
        if self.call.runs:
            raise invalid(code, f"{problem} Pass --{side} URL.")
        self.job[side] = {"url": f"${{{side}}}"}
        self.warn(code, f'{problem} Fill in the "url" of "{side}".')

    def warn(self, code: str, message: str) -> None:
        self.remarks.append(warning(code, message))

    def list_unused(self, config: Config) -> None:
        unused = [*config.others(), *(key for table in config.tables for key in table.others())]
        unused += [
            f"{stage.name}.{key}"
            for stage in config.stages
            for key, value in stage.plugin.properties.items()
            if (stage.name, key) not in self._used and _text(value).lower() not in _AS_IF_UNSET
        ]
        if unused := list(dict.fromkeys(unused)):
            settings = names.listing(unused, len(unused))
            self.warn("cdap-settings", f"These have no counterpart, and do nothing: {settings}.")


def unsupported(stages: list[Stage], supported: str) -> JobError:
    return JobError.of(
        Finding("error", "unsupported-stage", f"The stage {stage} is not supported. {supported}")
        for stage in stages
    )


def _text(value: Any) -> str:
    """CDAP's properties are strings, but a hand may have written 3306 or true."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, default=float)
