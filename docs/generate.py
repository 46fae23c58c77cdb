"""Writes the reference of commands and of scenario keys from the code: `python docs/generate.py`.

The pages are kept in the repository so that they can be read there. A test fails while they are stale.
"""

import ast
import inspect
import json
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from risfleet.cli.main import app
from risfleet.firmware_sim.faults import Faults
from risfleet.firmware_sim.surface_faults import SurfaceFaults
from risfleet.fleet.recipes import recipe_values
from risfleet.fleet.scenario import Scenario

FOLDER = Path(__file__).with_name("reference")
NOTICE = "<!-- docs/generate.py writes this page from the code. Edit the code, and run that. -->"
RECIPES = {
    "`published`": recipe_values("published", "channel", False, False),
    "`tuned`": recipe_values("tuned", "channel", False, False),
    "`tuned`, fixed probes": recipe_values("tuned", "probes", False, False),
    "`tuned`, adaptive": recipe_values("tuned", "probes", False, False, adaptive_patterns=256),
    "The same, 4,096 patterns": recipe_values("tuned", "probes", False, False, adaptive_patterns=4096),
}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
TYPE_NAMES = {"string": "text", "object": "table", "boolean": "`true`, `false`", "null": ""}


def prose(text: str | None) -> str:
    """A docstring as Markdown: a line for each paragraph, with options and SCPI's stars kept as typed."""
    paragraphs = "\n\n".join(" ".join(part.split()) for part in (text or "").split("\n\n"))
    return re.sub(
        r"`[^`]*`|(?<![\w-])(--[a-z][a-z-]*)|([*<])",
        lambda found: f"`{found[1]}`" if found[1] else f"\\{found[2]}" if found[2] else found[0],
        paragraphs,
    )


def table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [headings := list(headings), ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def as_toml(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return "`" + re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.4g}", text).replace("e+0", "e") + "`"


def commands(command: Any = None, words: str = "") -> Iterator[tuple[str, Any]]:
    command = command or typer.main.get_command(app)
    if not hasattr(command, "commands"):
        yield words.strip(), command
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from commands(subcommand, f"{words} {word}")


def parameter_rows(command: Any) -> Iterator[list[str]]:
    for parameter in command.params:
        usage, meaning = parameter.get_help_record(typer.Context(command))
        yield [f"`{usage}`", prose(meaning)]


def commands_page() -> Iterator[str]:
    yield "# Commands"
    yield (
        "`risfleet COMMAND --help` prints the same. The exit status is 0 when a command is done, 1 when it "
        "failed, 2 for bad usage or input, and 130 when it was interrupted. An error is a line or two on "
        "stderr. With `--json`, stdout holds only JSON. No output replaces a file of another kind."
    )
    yield table(
        ["Command", "Does"],
        (
            [f"[`{name}`](#{name.replace(' ', '-')})", prose(command.help).partition("\n")[0]]
            for name, command in commands()
        ),
    )
    for name, command in commands():
        yield f"## {name}"
        yield prose(command.help)
        yield table(["Argument", "Meaning"], parameter_rows(command))


def descriptions(model: type[BaseModel]) -> dict[str, str]:
    """The docstring under each field. Pydantic could collect them, but at a cost to every start."""
    classes = [kind for kind in reversed(model.__mro__) if kind.__module__.startswith("risfleet.")]
    return {
        ast.unparse(field.target): ast.literal_eval(below.value)
        for kind in classes
        for field, below in pairwise(ast.parse(inspect.getsource(kind)).body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def allowed(schema: dict[str, Any], definitions: dict[str, Any]) -> str:
    """What a JSON schema permits, in a few words."""
    if "$ref" in schema:
        return allowed(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        return " or ".join(dict.fromkeys(filter(None, (allowed(s, definitions) for s in schema["anyOf"]))))
    if choices := schema.get("enum", [schema["const"]] if "const" in schema else None):
        return ", ".join(map(as_toml, choices))
    if schema.get("type") == "array":
        return "pair" if len(schema.get("prefixItems", ())) == 2 else "list"
    bounds = {sign: schema[key] for key, sign in BOUNDS.items() if key in schema}
    limits = [
        f"{sign} {bound:,.0f}" if 1e4 <= bound < 1e9 else f"{sign} {bound:g}"
        for sign, bound in bounds.items()
    ]
    kind = schema.get("format") or TYPE_NAMES.get(schema.get("type"), schema.get("type", ""))
    return f"{kind} {', '.join(limits)}".strip()


def inner_table(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(inner_table, get_args(annotation))), None)


def default_of(path: str, field: FieldInfo) -> str:
    name, _, key = path.partition(".")
    if key in RECIPES["`tuned`"].get(name, ()):
        return "[by recipe](#recipes)"
    unset = field.is_required() or field.default_factory or field.default in (None, ())
    return "" if unset or isinstance(field.default, BaseModel) else as_toml(field.default)


def key_sections(model: type[BaseModel], heading: str, path: str = "") -> Iterator[str]:
    """The section of one table, and then those of the tables within it."""
    schema, described, rows, inner = model.model_json_schema(), descriptions(model), [], {}
    for key, field in model.model_fields.items():
        dotted, name = f"{path}.{key}".lstrip("."), f"`{key}`"
        if within := inner_table(field.annotation):
            inner[dotted], name = within, f"[{name}](#{dotted.replace('.', '')})"
        if not (within or key in described):
            raise ValueError(f"{model.__name__}.{key} needs a docstring below it")
        values = allowed(schema["properties"][key], schema.get("$defs", {}))
        meaning = prose(described.get(key) or inspect.getdoc(within).partition("\n")[0])
        rows.append([name, default_of(dotted, field), f"{meaning} [{values}]"])
    yield f"## {heading}"
    yield prose(inspect.getdoc(model)) if path else ""
    yield table(["Key", "Default", "Meaning"], rows)
    for dotted, within in inner.items():
        yield from key_sections(within, f"`{dotted}`", dotted)


def keys_page() -> Iterator[str]:
    yield "# Scenario keys"
    yield (
        "Every key of a [scenario](../scenarios.md), table by table, and the faults of the emulators. "
        "Square brackets say what a key takes."
    )
    yield from key_sections(Scenario, "Top level")
    yield "## Recipes"
    yield "`training.recipe` supplies these values where a scenario gives none. Adaptive is for 256 patterns."
    yield table(
        ["Key", *RECIPES],
        (
            [f"`{name}.{key}`", *(as_toml(recipe[name][key]) for recipe in RECIPES.values())]
            for name, values in RECIPES["`tuned`"].items()
            for key in values
        ),
    )
    yield from key_sections(Faults, "Line faults", "fault")
    yield from key_sections(SurfaceFaults, "Surface faults", "surface_fault")


def pages() -> dict[Path, str]:
    return {
        FOLDER / name: "\n\n".join(filter(None, [NOTICE, *blocks])) + "\n"
        for name, blocks in {"commands.md": commands_page(), "keys.md": keys_page()}.items()
    }


if __name__ == "__main__":
    for file, content in pages().items():
        file.write_text(content, encoding="utf-8", newline="\n")
