"""`python -m controller` is the `teardown` command."""

from controller.cli.main import main

main()
