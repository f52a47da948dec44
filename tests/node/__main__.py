"""Runs a command beside a cluster that has a node. The package's docstring describes its use."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from controller.sandbox import SandboxError, binaries
from tests.node import dask, images, isolation, packages
from tests.node.cluster import KUBECONFIG_VARIABLE, kind_name
from tests.production import tools
from tests.support.charts import HELM_4

UNFIT_MACHINE = 77  # the exit status of a skipped test in Automake; .ci/run looks for it


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.node")
    parser.add_argument("--check", action="store_true", help="only say whether a node can run")
    parser.add_argument("--small", action="store_true", help="load no image but busybox")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not (options.command or options.check):
        parser.error("name a command, such as `bash` or `kubectl get nodes`")
    command, names = options.command, images.SMALL if options.small else images.EVERY
    kubeconfig = os.environ.get(KUBECONFIG_VARIABLE)
    if not kubeconfig and (obstacle := isolation.obstacle()):
        print(
            f"This machine cannot run a node of its own, because {obstacle}. "
            f"Set {KUBECONFIG_VARIABLE} to the kubeconfig of a throw-away kind cluster instead.",
            file=sys.stderr,
        )
        return UNFIT_MACHINE
    kind = kind_name(Path(kubeconfig)) if kubeconfig else None
    if options.check:
        return 0
    # Nothing can be fetched from inside the cluster's network.
    binaries.locate()
    binaries.tool(*tools.PACKAGES["helm"], "helm")
    binaries.tool(*HELM_4, "helm")
    dask.chart()
    if kind:
        images.with_docker(names)
        subprocess.run(["kind", "load", "docker-image", f"--name={kind}", *names], check=True)
        return subprocess.run(command, check=False).returncode
    arguments = [*map(str, images.with_buildah(names)), "--", *command]
    return isolation.run(packages.unpacked(), "tests.node.one_node", arguments, network=False)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (SandboxError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
