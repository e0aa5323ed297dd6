"""Print the command reference, from the program's own help. `make reference` stores it."""

import click

from anamode.cli.main import anamode


def sections(command, name, parent=None):
    ctx = click.Context(command, parent, name, terminal_width=100, **command.context_settings)
    yield f"## {ctx.command_path}\n\n```text\n{command.get_help(ctx)}\n```"
    if isinstance(command, click.Group):
        for child in command.list_commands(ctx):
            yield from sections(command.get_command(ctx, child), child, ctx)


if __name__ == "__main__":
    heading = "# Command reference\n\nGenerated from `--help` by `make reference`."
    print(heading, *sections(anamode, "anamode"), sep="\n\n")
