"""Print the Python reference, from the docstrings. `make reference` stores it."""

import inspect
import re
from functools import cached_property

import anamode

# Each section, and how the modules of its names begin. The first that matches counts.
SECTIONS = {
    "Correspondence": ("shape.correspondence",),
    "Statistics": ("shape.statistics",),
    "Shapes and their models": ("shape", "mesh"),
    "Images and tissue": ("tissue", "image", "workflows"),
    "Files": ("io",),
    "Pictures": ("report",),
    "Simulated data": ("phantom",),
    "Errors and threads": ("",),
}


def call(name, function):
    """The name with its parameters and their defaults; editors show the types."""
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name not in ("self", "cls")]
    return name + re.sub(r"<(built-in )?function .*?>(?=[,)])", "...", str(inspect.Signature(bare)))


def text(thing):
    """A docstring as Markdown, with its table of arguments or attributes as a list."""
    prose, *table = re.split(r"(?:Args|Attributes):\n", inspect.cleandoc(thing.__doc__))
    lines = inspect.cleandoc("\n" + "".join(table)).splitlines()
    items = (line if line[:1] in " " else "- `{}`:{}".format(*line.split(":", 1)) for line in lines)
    return (prose + "\n".join(items)).strip()


def members(kind):
    for name, member in vars(kind).items():
        is_value = isinstance(member, property | cached_property)
        if name[0] != "_" and (is_value or inspect.isfunction(member)) and member.__doc__:
            title = name if is_value else call(name, member)
            yield f"- `{title}`: {' '.join(text(member).split())}"


def entry(name, thing):
    if inspect.isclass(thing):
        return "\n\n".join(filter(None, (f"### `{name}`", text(thing), "\n".join(members(thing)))))
    return f"### `{name}`\n\n`{call(name, thing)}`\n\n{text(thing)}"


if __name__ == "__main__":
    print("# Python reference\n\nGenerated from the docstrings by `make reference`.", end=" ")
    print("[The Python API](api.md) has examples.")
    left = {name: getattr(anamode, name) for name in sorted(anamode.__all__, key=str.lower)}
    for title, starts in SECTIONS.items():
        print(f"\n## {title}")
        for name, thing in [*left.items()]:
            if thing.__module__.removeprefix("anamode.core.").startswith(starts):
                print(f"\n{entry(name, left.pop(name))}")
