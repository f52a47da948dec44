"""Where the commands keep what they can fetch again."""

import os
import sys
from pathlib import Path


def cache_directory() -> Path:
    default = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    root = Path(os.environ.get("XDG_CACHE_HOME") or default)
    return Path(os.path.expanduser(root)).absolute() / "kube-teardown"
