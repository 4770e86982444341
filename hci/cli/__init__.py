"""The `hci` command. Each public module of `commands` holds one subcommand, in a function of the same name."""

import glob
import io
import os
import sys
from contextlib import suppress
from typing import Annotated, Any, override

import typer
from typer.core import TyperCommand

from hci.cli import commands
from hci.console import print_error
from recognizer.errors import InputError

SHELL_EXPANDS_ARGUMENTS = os.name != "nt"


def get_arguments() -> list[str]:
    """Return the arguments, with `~/` and wildcards expanded on Windows, whose shells leave that to the program.

    Typer's own expansion also substitutes `$` and `%` variables, which corrupts passwords.
    """
    return (
        sys.argv[1:]
        if SHELL_EXPANDS_ARGUMENTS
        else [path for argument in sys.argv[1:] for path in _expand_argument(argument)]
    )


def _expand_argument(argument: str) -> list[str]:
    argument = os.path.expanduser(argument) if argument.startswith(("~/", "~\\")) else argument  # noqa: PTH111
    has_wildcard = "*" in argument or "?" in argument
    return (has_wildcard and sorted(glob.glob(argument, recursive=True))) or [argument]  # noqa: PTH207


class _ConfigurableCommand(TyperCommand):
    """A command whose defaults come from the environment and the settings file. It reports those that it uses."""

    @override
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--help" in args and "--" not in args:
            return super().parse_args(ctx, args)
        from hci.cli.settings import describe_settings, load_settings

        try:
            settings = load_settings(str(self.name))
        except InputError:
            if self.name != "doctor":  # which reports it among its findings
                raise
            settings = {}
        ctx.default_map = {name: setting.value for name, setting in settings.items()}
        remaining_args = super().parse_args(ctx, args)
        used = [setting for name, setting in settings.items() if ctx.get_parameter_source(name).name == "DEFAULT_MAP"]
        for note in describe_settings(str(self.name), used):
            print_error(note)
        return remaining_args


def _print_version(requested: bool) -> None:
    if requested:
        from hci import __version__

        print(f"seen-hci {__version__}")
        raise typer.Exit


def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Declare the options that precede the subcommand."""


def build_app(command_name: str | None = None) -> typer.Typer:
    """Return the application, with only `command_name` loaded if it is a command."""
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback(
        help="Emotion events for applications, computed on this device.",
        epilog="Options also come from HCI_COMMAND_OPTION variables and a settings file, which `hci doctor` names.",
    )(_declare_global_options)
    names = commands.list_names()
    for name in [command_name] if command_name in names else names:
        app.command(name, cls=_ConfigurableCommand)(commands.load_command(name))
    return app


def main() -> None:
    """Run a command, and convert user errors to one line on standard error and a non-zero exit status."""
    command_name = next(iter(sys.argv[1:]), None)
    if command_name != "train":
        for variable in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):  # their idle threads would spin
            os.environ.setdefault(variable, "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = build_app(command_name)(
            get_arguments() if command_name else ["--help"], prog_name="hci", standalone_mode=False
        )
        print(end="", flush=True)
    except BrokenPipeError:
        status = 1
    except typer.TyperException as error:
        help_command = f"hci {command_name} --help" if command_name in commands.list_names() else "hci --help"
        print_error(f"{' '.join(error.format_message().split())} (see `{help_command}`)")
        status = error.exit_code
    except (InputError, OSError) as error:
        print_error(error)
        status = 1
    except ModuleNotFoundError as error:
        from hci.cli.extras import find_extra, format_install_command

        if not (extra := find_extra(module := str(error.name).partition(".")[0])):
            raise
        print_error(f"this needs {module}, from the extra seen-hci[{extra}]: run {format_install_command(extra)}")
        status = 1
    if status and sys.stdout:
        with suppress(OSError):  # discard output that failed to flush, or the interpreter retries at exit
            sys.stdout.close()
    sys.exit(status)
