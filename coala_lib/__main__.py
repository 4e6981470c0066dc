"""`python -m coala_lib` is the `coala` command."""

import sys

from coala_lib.cli import main

sys.exit(main())
