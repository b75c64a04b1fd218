"""Options that several commands share, which each command receives as one dataclass."""

import inspect
from collections.abc import Callable
from dataclasses import Field, fields
from functools import wraps
from typing import Any

Command = Callable[..., None]


def add_option_group(
    group_type: type,
    *field_names: str,
    get_annotation: Callable[[Field], Any] = lambda field: field.type,
) -> Callable[[Command], Command]:
    """Replace a command's parameter of type `group_type` by one option per dataclass field.

    Args:
        group_type: A dataclass whose fields all have defaults.
        field_names: The fields to expose; all of them if empty.
        get_annotation: Returns the annotation from which Typer builds a field's option.
    """
    keyword_only = inspect.Parameter.KEYWORD_ONLY
    options = [
        inspect.Parameter(
            field.name, keyword_only, default=field.default, annotation=get_annotation(field)
        )
        for field in fields(group_type)
        if not field_names or field.name in field_names
    ]

    def decorate(command: Command) -> Command:
        original_parameters = inspect.signature(command).parameters.values()
        (group_name,) = (each.name for each in original_parameters if each.annotation is group_type)

        @wraps(command)
        def call_command(**values: Any) -> None:
            group = group_type(**{option.name: values.pop(option.name) for option in options})
            command(**values, **{group_name: group})

        parameters = [
            parameter.replace(kind=keyword_only)
            for original in original_parameters
            for parameter in (options if original.name == group_name else [original])
        ]
        # Typer reads both attributes.
        call_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        call_command.__annotations__ = {each.name: each.annotation for each in parameters}
        return call_command

    return decorate
