"""What happens round every command: standard options, checks, signals, errors, the summary."""

import math
import signal
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import click

from anamode import __version__
from anamode.cli import options
from anamode.core.errors import AnamodeError, AnamodeWarning

Item = TypeVar("Item")

Summary = Mapping[str, Any]
# A command whose result is text, such as one number, returns that text beside its summary.
Answer = tuple[Summary, str]

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGXCPU)
_PROGRESS_DELAY_SECONDS = 1.0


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
                ["--threads"], type=options.COUNT, help="[default: all that were granted]"
            ),
            click.Option(["--json"], is_flag=True, help="Print the summary as one JSON object."),
            click.Option(["-q", "--quiet"], is_flag=True, help="Print no summary or warnings."),
        ]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _as_click_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        from anamode.core.io.outputs import together
        from anamode.core.resources import set_thread_count

        assert self.callback is not None
        set_thread_count(ctx.params["threads"])
        with _as_click_errors(), _stoppable(), _plain_warnings(ctx.params["quiet"]):
            self._check_paths(ctx)
            with together():
                result = ctx.invoke(self.callback, **{name: ctx.params[name] for name in self.own})
                _print(result, ctx.params["json"], ctx.params["quiet"])
                for number in _STOP_SIGNALS:  # the renames that follow must all happen
                    signal.signal(number, signal.SIG_IGN)

    def _check_paths(self, ctx: click.Context) -> None:
        from anamode.core.io.outputs import check_folder, check_outputs

        files = []
        for param in self.params:
            path = ctx.params[str(param.name)]
            if isinstance(param.type, options.Output) and path is not None:
                if param.type.is_file(path):
                    files.append(path)
                else:
                    check_folder(path)
        check_outputs(files, _input_paths(ctx))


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
    if click.get_current_context().params["quiet"] or not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    return tqdm(items, desc=what, total=total, delay=_PROGRESS_DELAY_SECONDS, leave=False)


def _print(result: Summary | Answer, as_json: bool, quiet: bool) -> None:
    summary, answer = result if isinstance(result, tuple) else (result, None)
    if as_json:
        import json

        click.echo(json.dumps(_plain(summary)))
    elif answer is not None:
        click.echo(answer)
    elif not quiet:
        click.echo(summary_text(summary))


def summary_text(summary: Summary) -> str:
    return "\n".join(
        f"{key.replace('_', ' ')}: {_text(value)}" for key, value in _plain(summary).items()
    )


def _plain(value: Any) -> Any:
    """`value` in the types that JSON has."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items())
    if isinstance(value, list):
        if any(isinstance(item, dict | list) for item in value):
            return "".join(f"\n  {_text(item)}" for item in value)
        return " ".join(map(_text, value)) or "none"
    if isinstance(value, float):
        return f"{value:.2f}" if 100 <= abs(value) < 1e12 else f"{value:.4g}"
    return "undefined" if value is None else str(value)


@contextmanager
def _as_click_errors() -> Iterator[None]:
    try:
        yield
    except AnamodeError as error:
        raise click.ClickException(str(error)) from error
    except MemoryError as error:
        raise click.ClickException(f"Out of memory; grant the job more. {error}") from error
    except BrokenPipeError:
        raise  # click leaves quietly
    except OSError as error:
        raise click.ClickException(str(error)) from error


@contextmanager
def _stoppable() -> Iterator[None]:
    """Make a signal unwind the stack, which removes the staged files."""

    def stop(number: int, _: object) -> NoReturn:
        for other in _STOP_SIGNALS:
            signal.signal(other, signal.SIG_IGN)
        raise SystemExit(128 + number)

    before = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
    for number, handler in before.items():
        if handler is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, stop)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _plain_warnings(quiet: bool) -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("always", AnamodeWarning)
        if quiet:
            warnings.simplefilter("ignore")
        warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
        yield
