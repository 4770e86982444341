"""Check the version ranges in pyproject.toml. This needs the package index, so `scripts/check` leaves it out."""

import os
import subprocess
import sys
import tomllib
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
NEIGHBOURS = ("pipecat-ai[webrtc]", "google-adk", "gradio[mcp]")
MACOS_VERSION = "15.0"
"""The oldest macOS that has wheels of every dependency, on Apple silicon."""

app = typer.Typer(add_completion=False, rich_markup_mode=None, help=__doc__)


class Unresolvable(Exception):
    """No set of versions meets the requirements."""


def read_requirements(*extras: str, markers: Mapping[str, str] | None = None) -> list[str]:
    """Return what we need with these extras, on this machine or on one with these environment markers."""
    lines = [*PROJECT["dependencies"], *(line for extra in extras for line in PROJECT["optional-dependencies"][extra])]
    expected = [one for one in map(Requirement, lines) if not one.marker or one.marker.evaluate(markers)]
    return [str(one).partition(";")[0] for one in expected]


def resolve_versions(lines: Iterable[str], *options: str, **variables: str) -> dict[str, str]:
    """Return the version of each package that an installer would take, or raise `Unresolvable`."""
    command = [find_uv_bin(), "pip", "compile", "-", "--quiet", "--no-header", "--no-annotate", *options]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True, env=os.environ | variables)
    if done.returncode:
        raise Unresolvable(done.stderr.strip())
    return dict(line.split("==") for line in done.stdout.splitlines())


def check_compatibility(neighbour: str) -> str:
    """Say what a neighbour is installed with, or raise `Unresolvable` if we would hold its newest release back."""
    name = Requirement(neighbour).name
    newest = resolve_versions([neighbour], "--python", sys.executable)[name]
    both = resolve_versions([f"{neighbour}=={newest}", *read_requirements("chat", "mqtt")], "--python", sys.executable)
    return _format_versions(both, name)


def resolve_for_macos() -> str:
    """Return the main versions that Apple silicon gets, or raise `Unresolvable` if a dependency has no wheel."""
    markers = {"sys_platform": "darwin", "platform_machine": "arm64"}
    options = ["--python", sys.executable, "--python-platform", "aarch64-apple-darwin"]
    target = {"MACOSX_DEPLOYMENT_TARGET": MACOS_VERSION}
    # pip takes the newest release, even where only an older one has a wheel.
    chosen = resolve_versions(read_requirements("chat", "mqtt", markers=markers), *options, **target)
    resolve_versions(map("==".join, chosen.items()), *options, "--only-binary", ":all:", **target)
    return _format_versions(chosen)


def _format_versions(versions: Mapping[str, str], *first: str) -> str:
    names = (*first, "opencv-python-headless", "onnxruntime", "websockets", "mcp")
    return ", ".join(f"{name} {versions[name]}" for name in names)


@app.command()
def resolve() -> None:
    """Resolve us, with the chat and mqtt extras, beside each neighbour's newest release and for macOS."""
    checks: dict[str, Callable[[], str]] = {
        f"beside {neighbour}": partial(check_compatibility, neighbour) for neighbour in NEIGHBOURS
    }
    checks[f"macOS {MACOS_VERSION} on arm64"] = resolve_for_macos
    failed = False
    with ThreadPoolExecutor() as pool:
        for title, outcome in [(title, pool.submit(check)) for title, check in checks.items()]:
            try:
                print(f"ok      {title}: {outcome.result()}", flush=True)
            except Unresolvable as error:
                print(f"FAILED  {title}: {error}", flush=True)
                failed = True
    raise typer.Exit(int(failed))


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lowest(
    context: typer.Context,
    env: Annotated[Path, typer.Option(help="The environment to make or update.")] = ROOT / "build/lowest",
) -> None:
    """Run the tests on the oldest release that we allow of each library. Other arguments go to pytest."""
    lines, env = read_requirements("train", "chat", "mqtt"), env.absolute()
    oldest = resolve_versions(
        lines, "--python", sys.executable, "--resolution", "lowest-direct", "--only-binary", ":all:"
    )
    names = {canonicalize_name(Requirement(one).name) for one in lines}
    pins = sorted(f"{name}=={oldest[name]}" for name in names)
    print(*pins, flush=True)
    python, uv = env / "bin/python", find_uv_bin()
    if not python.exists():
        subprocess.run([uv, "venv", "--quiet", "--seed", "--python", sys.executable, env], check=True)
    # Overrides, not constraints: the clients that the tests use stay at their newest, whatever they ask for.
    (overrides := env / "lowest.txt").write_text("\n".join(pins), encoding="utf-8")
    install = ["pip", "install", "--quiet", "--python", str(python), "--overrides", str(overrides)]
    subprocess.run([uv, *install, "--editable", ".[dev]"], cwd=ROOT, check=True)
    variables = os.environ | {"PATH": os.pathsep.join([str(python.parent), os.environ["PATH"], "/usr/sbin"])}
    raise typer.Exit(subprocess.run([python, "-m", "pytest", *context.args], cwd=ROOT, env=variables).returncode)


if __name__ == "__main__":
    app()
