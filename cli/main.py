"""The `anamode` program."""

import io
import os
import sys
from importlib import import_module
from pathlib import Path

import click

from anamode import __version__
from anamode.cli.options import ALSO_READ
from anamode.cli.running import as_click_errors

# Each command's module is imported only when that command is asked for.
SECTIONS = {
    "Shape": {
        "surface": "surface",
        "correspond": "correspond",
        "align": "align",
        "transfer-landmarks": "transfer_landmarks",
        "fit-local": "fit",
        "fit-pca": "fit",
        "fit-pfa": "fit",
        "mode-field": "mode_field",
        "cluster-modes": "cluster_modes",
        "compare-modes": "compare_modes",
        "project": "project",
        "reconstruct": "reconstruct",
        "synthesize": "synthesize",
        "evaluate": "evaluate",
        "compare-groups": "compare_groups",
        "regress": "regress",
    },
    "Tissue": {
        "segment": "segment",
        "bids": "bids",
        "spectral-ss": "spectral",
        "spectral-nystrom": "spectral",
        "spectral-exact": "spectral",
        "tao": "tao",
    },
    "Files": {"show": "show", "info": "info", "phantom": "phantom"},
}
MODULES = {name: module for section in SECTIONS.values() for name, module in section.items()}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in MODULES:
            return None
        with as_click_errors():
            module = import_module(f"anamode.cli.{MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            commands = {name: self.get_command(ctx, name) for name in section}
            with formatter.section(title):
                formatter.write_dl(
                    [(n, c.get_short_help_str(90)) for n, c in commands.items() if c]
                )


def _load_config(ctx: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path is not None:
        from anamode.cli.config import option_defaults

        ctx.default_map = option_defaults(path, ctx)
        ctx.meta.setdefault(ALSO_READ, []).append(path)


@click.group(
    cls=LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    callback=_load_config,
    expose_value=False,
    help="TOML file of option defaults, one table a command.",
)
@click.version_option(__version__, prog_name="anamode")
def anamode() -> None:
    """Interpretable shape models and spectral tissue classification.

    \b
    Example:
      anamode phantom femurs -o femurs
      anamode fit-local femurs/*.vtk -o model.npz
    """


def _prepare_streams() -> None:
    # A file that took the number of a closed stream would receive whatever libraries print.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(spare)
    if isinstance(sys.stdout, io.TextIOWrapper):  # file names are printed in their own encoding
        sys.stdout.reconfigure(errors="surrogateescape")


def run() -> None:
    """The console script: `anamode`, in a process set up for one short job."""
    _prepare_streams()
    # Work is split over threads in fixed blocks, so BLAS keeps to one and sums are repeatable.
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[variable] = "1"
    anamode(prog_name="anamode")
