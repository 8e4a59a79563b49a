"""`python -m roadweave`."""

import sys

from roadweave.cli.main import main

sys.exit(main())
