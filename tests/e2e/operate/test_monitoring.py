"""The alerts fire when they should, and every query finds its series in a real Prometheus."""

import http.client
import json
import re
import shutil
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from controller.engine.install_files import manifests_dir
from controller.sandbox.processes import ProcessGroup, on_free_port
from tests.harness import eventually
from tests.harness.kinds import ROOT
from tests.production import shops
from tests.production.tools import output, program

pytestmark = pytest.mark.server

MONITORING = manifests_dir() / "monitoring"
RULE_FILE = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["spec"]
ALERTS = [rule for group in RULE_FILE["groups"] for rule in group["rules"]]
CASES = Path(__file__).with_name("alert-cases.yaml")
SERIES = re.compile(r"\w+\{[^}]*\}")


def dashboard_queries():
    for panel in json.loads((MONITORING / "dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            yield target["expr"].replace("$__rate_interval", "1m").replace("$policy", ".*")


def job_name():
    """What the Prometheus Operator would make of the ServiceMonitor and the Service."""
    monitor = yaml.safe_load((MONITORING / "service-monitor.yaml").read_text())["spec"]
    docs = yaml.safe_load_all((manifests_dir() / "controller.yaml").read_text())
    (service,) = (doc for doc in docs if doc["kind"] == "Service")
    labels = service["metadata"]["labels"]
    assert monitor["selector"]["matchLabels"].items() <= labels.items()
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    return labels[monitor["jobLabel"]]


class Prometheus:
    def __init__(self, group, target):
        scrape = {"job_name": job_name(), "static_configs": [{"targets": [target]}]}
        config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [scrape]}
        (group.directory / "prometheus.yml").write_text(json.dumps(config))
        binary = program("prometheus")

        def start(port):
            self.address = f"127.0.0.1:{port}"
            flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
            command = [binary, *flags, f"--web.listen-address={self.address}"]
            group.spawn("prometheus", command).wait_until(lambda: self._get("/-/ready")[0] == 200)

        on_free_port(start)

    def query(self, expression):
        status, text = self._get(f"/api/v1/query?{urlencode({'query': expression})}")
        assert status == 200, text
        return json.loads(text)["data"]["result"]

    def _get(self, path):
        with closing(http.client.HTTPConnection(self.address)) as connection:
            try:
                connection.request("GET", path)
                response = connection.getresponse()
                return response.status, response.read()
            except OSError:
                return None, b""


@pytest.fixture
def scrape():
    with closing(ProcessGroup()) as group:
        yield lambda controller: Prometheus(group, controller.address)


def test_the_alerts_fire_when_they_should_and_not_before(tmp_path):
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(RULE_FILE))
    shutil.copy(CASES, tmp_path)
    output(program("promtool"), "test", "rules", CASES.name, cwd=tmp_path)


@pytest.mark.parametrize("alert", ALERTS, ids=lambda alert: alert["alert"])
def test_each_alert_has_cases_and_a_runbook_entry(alert):
    name = alert["alert"]
    assert f'alertname="{name}"' in CASES.read_text()
    assert alert["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
    assert f"\n## {name}\n" in (ROOT / "docs" / "runbook.md").read_text()


def test_every_query_finds_its_series_and_a_deleted_policys_series_go(
    api, start_controller, scrape
):
    trash = "--trash=1h", "--snapshot-namespace", api.new_namespace()
    controller = start_controller(
        "--leader-elect", "--leader-election-namespace", api.namespace, *trash
    )
    prometheus = scrape(controller)
    policy = api.policy(shops.spec())
    shop, database = shops.guarded_subject(api, "held", slow=True)
    api.delete(shop)
    api.held(shop, "WaitingForObjects")
    shops.tear_down_a_shop(api, "quick")

    wanted = [*dashboard_queries(), *(s for a in ALERTS for s in SERIES.findall(a["expr"]))]
    for query in wanted:
        eventually(lambda query=query: prometheus.query(query), query)

    def is_healthy():
        """A scrape that takes over a second fails, which hides every series until the next."""
        assert prometheus.query('teardown_oldest_held_seconds{reason="WaitingForObjects"} > 0')
        assert [alert["alert"] for alert in ALERTS if prometheus.query(alert["expr"])] == []
        return True

    eventually(is_healthy)

    reference = (ROOT / "docs" / "operate.md").read_text()
    names = {re.sub("_(bucket|count|sum)$", "", sample.name) for sample in controller.metrics()}
    assert [n for n in names if n.startswith("teardown_") and f"`{n}" not in reference] == []

    api.drop_finalizer(database)
    api.delete(policy)
    api.gone(policy)
    eventually(lambda: prometheus.query('up == 1 unless on () count({policy="test"})'))


def test_a_subject_let_go_by_hand_counts_what_it_left_behind(api, controller):
    api.policy(shops.spec())
    shop, _ = shops.guarded_subject(api, "a", slow=True)
    api.delete(shop)
    api.held(shop, "WaitingForObjects")
    assert controller.metric("teardown_objects_left_behind_total") == 0
    api.drop_finalizer(shop, "teardown.dev/test")
    eventually(lambda: controller.metric("teardown_objects_left_behind_total") == 1)
    assert controller.metric("teardown_completed_total", outcome="abandoned") == 1
