"""The base of every settings type, and its errors in plain words."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo, model_validator

from .errors import InputError, suggestion

_PROBLEMS_SHOWN = 3


class Settings(BaseModel):
    """Frozen, validated values. An unknown key is an error that suggests the nearest known one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            fields = cls.model_fields
            for key, value in values.items():
                if key not in fields:
                    raise ValueError(f"unknown key {key!r}; {suggestion(str(key), fields)}")
                if isinstance(value, bool) and "bool" not in str(fields[key].annotation):
                    raise ValueError(f"`{key}` cannot be true or false")
        return values

    @classmethod
    def parse(cls, values: Any, source: str, folder: Path | None = None) -> Self:
        """Validate `values`, or raise an `InputError` that names `source`. Paths start from `folder`."""
        try:
            return cls.model_validate(values, context=folder)
        except ValidationError as error:
            raise InputError(f"{source}: {describe_problems(error)}") from error


def describe_problems(error: ValidationError) -> str:
    """A validation error as one line, with keys written as in a file and lists counted from 1."""
    problems = []
    for problem in error.errors()[:_PROBLEMS_SHOWN]:
        key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
        text = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if problem["type"] != "value_error" and isinstance(problem["input"], str | int | float):
            text += f", not {problem['input']!r:.60}"
        problems.append(f"{key.lstrip('.')}: {text}" if key else text)
    return "; ".join(problems)


def path_from(folder: Path, written: str) -> Path:
    """The path that a settings file in `folder` means. One written on Windows may have backslashes."""
    return (folder / Path(written.replace("\\", "/")).expanduser()).absolute()


def _from_settings_folder(path: Path, info: ValidationInfo) -> Path:
    return path_from(Path(info.context or ""), str(path))


FilePath = Annotated[Path, AfterValidator(_from_settings_folder)]
"""A path in a settings file, relative to that file."""
