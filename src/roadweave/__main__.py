"""`python -m roadweave`."""

from roadweave.cli.main import run

run()
