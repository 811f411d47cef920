"""Typed settings, whose errors name the key and what it allows."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator
from typing_extensions import Self

from mmagri.errors import InputError


class Settings(BaseModel):
    """The base class of every job's settings. By itself it has none."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    title: ClassVar[str] = "The job's settings"

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Check the settings that a config, a file or a stored model gives. Raises `InputError`."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            problems = "; ".join(_describe(problem) for problem in error.errors())
            raise InputError(f"{cls.title} cannot be used: {problems}.") from error

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            raise ValueError(f"must give values to some of {', '.join(cls.model_fields)}")
        for key, value in values.items():
            if key not in cls.model_fields:
                raise ValueError(_unknown_key(str(key), list(cls.model_fields)))
            # YAML reads `yes` and `on` as true, which pydantic would take for the number 1.
            if _holds_switch(value) and cls.model_fields[key].annotation is not bool:
                raise ValueError(f"{key} is not a switch, so it cannot be {value}")
        return values


def between(least: float, most: float) -> AfterValidator:
    """The limits of a number, as in `Annotated[float, between(0, 1)]`. The error states both."""

    def check(value: float) -> float:
        if not least <= value <= most:
            raise ValueError(f"must be from {least:g} to {most:g}, not {value:g}")
        return value

    return AfterValidator(check)


Share = Annotated[float, between(0, 1)]


def _holds_switch(value: Any) -> bool:
    return any(map(_holds_switch, value)) if isinstance(value, list | tuple) else isinstance(value, bool)


def _unknown_key(key: str, known: list[str]) -> str:
    if not known:
        return f"{key} is no setting: this job has none"
    similar = get_close_matches(key, known, n=1)
    hint = f" (did you mean {similar[0]}?)" if similar else ""
    return f"{key} is no setting{hint}. The settings are {', '.join(known)}"


def _describe(problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return f"{key} is missing"
    if problem["type"] == "value_error":
        return f"{key} {problem['ctx']['error']}".strip()
    allowed = problem["msg"].replace("Input should", "must")
    return f"{key} {allowed}, not {problem['input']!r}"
