"""Each command is a thin shell over the Python function of the same name."""

from roadweave.cli import analysis, models, results, roads
from roadweave.cli.options import app

# Importing a module adds its commands.
__all__ = ["analysis", "app", "models", "results", "roads"]
