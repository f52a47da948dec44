import json

import pytest

from tests.support.charts import PASSWORD, Helm


@pytest.fixture
def helm(api, tmp_path):
    return Helm(api, tmp_path)


@pytest.fixture
def on_release(api, teardown):
    def on_release(command, *flags, code=0):
        result = teardown(command, "--helm", "shop", "-n", api.namespace, "-o", "json", *flags)
        assert result.returncode == code, result.stderr
        assert PASSWORD not in result.stdout + result.stderr
        return json.loads(result.stdout) if result.stdout else result.stderr

    return on_release
