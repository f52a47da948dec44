"""The flags of `helm uninstall` that are refused."""

import pytest
from click.testing import CliRunner

from controller.cli.main import main


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("delete --helm shop cart", "one release"),
        ("delete --helm shop --helm cart", "one release"),
        ("delete --helm shop --kube-context a --context b", "not both"),
        ("--context b delete --helm shop --kube-context a", "not both"),
        ("delete cm a --kube-context a", "--kube-context needs --helm"),
        ("delete cm a --purge", "--purge needs --helm"),
        ("delete --helm shop --purge --cascade orphan", "give one of them"),
        ("protect --helm shop --keep-history", "is about a deletion"),
        ("delete --helm shop --qps 5", "flow control"),
        ("delete --helm shop --debug", "--full"),
        ("delete --helm shop --registry-config a", "no chart is read"),
    ],
)
def test_a_flag_that_would_not_work_is_refused(line, cause):
    result = CliRunner().invoke(main, line.split(), env={"KUBECONFIG": "/dev/null"})
    assert (result.exit_code, cause in result.output) == (2, True), result.output
