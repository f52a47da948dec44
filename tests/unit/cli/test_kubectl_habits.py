"""What kubectl's users bring along: a kuberc, and credentials in a URL."""

import pytest
import yaml
from click.testing import CliRunner

from controller.cli.flags.input_files import described
from controller.cli.main import main


def test_a_default_from_a_kuberc_is_not_ignored(tmp_path):
    options = [{"name": "interactive", "default": "true"}, {"name": "cascade", "default": "orphan"}]
    kuberc = tmp_path / "kuberc"
    kuberc.write_text(yaml.safe_dump({"defaults": [{"command": "delete", "options": options}]}))

    def output(*flags):
        words = "delete", "--kubeconfig", str(tmp_path / "none"), *flags
        return CliRunner().invoke(main, words, env={"KUBERC": str(kuberc)}).output

    assert "a default for --cascade, which" in output("cm/a")
    assert "cannot read kubeconfig" in output("cm/a", "--cascade=orphan")
    assert "cannot read kubeconfig" in output("--helm", "shop")


@pytest.mark.parametrize("scheme", ["https", "git::https"])
def test_the_credentials_in_a_url_are_not_shown(scheme):
    shown = described([f"{scheme}://me:hunter2@git.test/shop?token=hunter2"])

    assert shown == f"{scheme}://git.test/shop"
