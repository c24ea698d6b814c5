"""The marks that make a function's parameter an option or an argument of its command."""

import inspect
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin

import rich_click as click


class Option:
    """Stands in a parameter's annotation, which gives its type. The settings are those of `click.Option`."""

    def __init__(self, *names: str, **settings: Any) -> None:
        self.names, self.settings = names, settings

    def build(self, name: str, kind: Any, is_list: bool, **settings: Any) -> click.Parameter:
        word = name.replace("_", "-")
        names = self.names or [f"--{word}/--no-{word}" if kind is bool else f"--{word}"]
        settings = {"type": kind, "is_flag": kind is bool, "show_default": True, **settings, **self.settings}
        return click.RichOption([name, *names], multiple=is_list, **settings)


class Argument(Option):
    def build(self, name: str, kind: Any, is_list: bool, **settings: Any) -> click.Parameter:
        return click.RichArgument([name], nargs=-1 if is_list else 1, type=kind, **settings, **self.settings)


def as_click(parameter: inspect.Parameter) -> click.Parameter:
    kind, mark = get_args(parameter.annotation)
    kind = get_args(kind)[0] if isinstance(kind, UnionType) else kind
    is_list, is_required = get_origin(kind) is list, parameter.default is parameter.empty
    settings: dict[str, Any] = {"required": True} if is_required else {"default": parameter.default}
    if is_list:
        kind, settings["callback"] = str, lambda context, option, texts: list(texts or ()) or None
    kind = click.Path(path_type=Path) if kind is Path else kind
    return mark.build(parameter.name, kind, is_list, **settings)  # type: ignore[no-any-return]
