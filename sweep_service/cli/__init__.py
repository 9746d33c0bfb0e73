"""The command line. Each module of `commands/` adds its commands to `main` when it is imported."""

import importlib
import pkgutil

from sweep_service.cli import commands
from sweep_service.cli.base import main

__all__ = ["main"]

for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
    importlib.import_module(module.name)
