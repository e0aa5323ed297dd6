"""What happens round every command: standard options, checks, errors and warnings."""

import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

from anamode import __version__
from anamode.cli import options
from anamode.cli.signals import stoppable
from anamode.cli.summary import print_result
from anamode.core.errors import AnamodeError, AnamodeWarning
from anamode.core.workers import forking

Item = TypeVar("Item")

_PROGRESS_DELAY_SECONDS = 1.0
_MAX_THREADS = 4096


class Command(click.Command):
    """A command whose function returns its `Summary`. Use as `@click.command(cls=Command)`.

    All the files that the function writes appear together, once it has returned.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.own = [str(param.name) for param in self.params]
        if "seed" not in self.own:  # accepted everywhere, so that a script can always pass it
            self.params.append(click.Option(["--seed"], type=click.IntRange(min=0), hidden=True))
        self.params += [
            click.Option(
                ["--threads"],
                type=click.IntRange(1, _MAX_THREADS),
                help="[default: all that were granted]",
            ),
            click.Option(["--json"], is_flag=True, help="Print the summary as one JSON object."),
            click.Option(["-q", "--quiet"], is_flag=True, help="Print no summary or warnings."),
        ]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with as_click_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        import logging

        from anamode.core.io.outputs import protecting, together
        from anamode.core.resources import require_address_space, set_thread_count

        assert self.callback is not None
        logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it remarks on a read-only home
        set_thread_count(ctx.params["threads"])
        with as_click_errors(), stoppable() as no_return, _plain_warnings(ctx.params["quiet"]):
            require_address_space()
            inputs = [*_input_paths(ctx), *ctx.meta.get(options.ALSO_READ, ())]
            with protecting(inputs), forking(), together(self._files(ctx)):
                result = ctx.invoke(self.callback, **{name: ctx.params[name] for name in self.own})
                print_result(result, ctx.params["json"], ctx.params["quiet"])
                no_return()  # the renames that follow must all happen

    def _files(self, ctx: click.Context) -> list[Path]:
        """The output files that the user named, once they and the folders have been checked."""
        from anamode.core.io.outputs import check_folder, check_outputs

        files = []
        for param in self.params:
            path = ctx.params[str(param.name)]
            if isinstance(param.type, options.Output) and path is not None:
                if param.type.is_file(path):
                    files.append(path)
                else:
                    check_folder(path)
        check_outputs(files)
        return files


def _input_paths(ctx: click.Context) -> list[Path]:
    paths: list[Path] = []
    for param in ctx.command.params:
        value = ctx.params[str(param.name)]
        if isinstance(param.type, options.InputFile) and value is not None:
            paths += [value] if isinstance(value, Path) else value
    return paths


def provenance() -> dict[str, Any]:
    """How the running command was called. Folders are left out: they may name patients."""
    ctx = click.get_current_context()
    assert isinstance(ctx.command, Command)
    parameters = {
        param.opts[-1].removeprefix("--"): ctx.params[param.name]
        for param in ctx.command.params
        if param.name in ctx.command.own and not isinstance(param.type, click.Path)
    }
    return {
        "version": __version__,
        "command": ctx.command.name,
        "seed": parameters.pop("seed", ctx.params["seed"] or 0),
        "parameters": parameters,
        "inputs": [path.name for path in _input_paths(ctx)],
    }


def progress(items: Iterable[Item], total: int, what: str) -> Iterable[Item]:
    """`items`, with a bar on stderr if that is a terminal and the work turns out to be long."""
    if click.get_current_context().params["quiet"] or not (sys.stderr and sys.stderr.isatty()):
        return items
    from tqdm import tqdm

    return tqdm(items, desc=what, total=total, delay=_PROGRESS_DELAY_SECONDS, leave=False)


def in_flags(message: str) -> str:
    """A message of `core`, with the running command's options in place of their parameters."""
    ctx = click.get_current_context(silent=True)
    options = [p for p in (ctx.command.params if ctx else ()) if isinstance(p, click.Option)]
    by_name = {str(option.name): option for option in options}
    by_name |= {option.opts[-1][2:].replace("-", "_"): option for option in options}

    def flag(match: re.Match[str]) -> str:
        if (option := by_name.get(match[1])) is None:
            return match[0]
        if match[2] == "False" and option.secondary_opts:
            return option.secondary_opts[-1]
        return option.opts[-1] + ("" if match[2] in (None, "True") else f" {match[2]}")

    return re.sub(r'`(\w+)(?:="?([^`"]*)"?)?`', flag, message)


@contextmanager
def as_click_errors() -> Iterator[None]:
    try:
        yield
    except AnamodeError as error:
        raise click.ClickException(in_flags(str(error))) from error
    except MemoryError as error:
        raise click.ClickException(f"Out of memory; grant the job more. {error}") from error
    except EOFError as error:  # click would take it for Ctrl-D, and print only "Aborted!"
        raise click.ClickException(
            f"A file ended too soon ({error}). If no input is cut off, a __pycache__ folder of "
            "the installation is damaged: delete those, or install again."
        ) from error
    except BrokenPipeError:
        raise  # click leaves quietly
    except OSError as error:
        raise click.ClickException(str(error)) from error


@contextmanager
def _plain_warnings(quiet: bool) -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("always", AnamodeWarning)
        if quiet:
            warnings.simplefilter("ignore")
        warnings.showwarning = lambda message, *_, **__: click.echo(
            f"Warning: {in_flags(str(message))}", err=True
        )
        yield
