"""The `exactbayes` command."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from pkgutil import iter_modules

from exactbayes.cli import commands
from exactbayes.cli.app import app
from exactbayes.errors import Error


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command line and exit. A refusal is a message and exit status 2."""
    if arguments is None:
        # Most objects of a short process are modules. Sweeping them, above all at exit, takes a quarter of its time.
        gc.set_threshold(500_000)
        atexit.register(gc.freeze)
        # Until a large block has been freed, glibc hands each array's pages back to the system. See mallopt(3).
        bytes(1 << 24)
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    modules = [module.name for module in iter_modules(commands.__path__)]
    # Building the options of every command is slow, so load only the one asked for, if a module has its name.
    asked_for = [name for name in modules if [name.replace("_", "-")] == arguments[:1]]
    for name in asked_for or modules:
        import_module(f"{commands.__name__}.{name}")
    try:
        app(arguments, prog_name="exactbayes", obj=arguments)
    except (Error, OSError) as refusal:
        print(f"exactbayes: {refusal}", file=sys.stderr)
        sys.exit(2)
