"""The page, its JSON and /metrics, over HTTP on loopback and in Chromium."""

import http.client
import json
import math
from contextlib import closing, contextmanager, nullcontext

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from risfleet.fleet.live_settings import LiveSettings
from risfleet.live.messages import Alarm, Health
from risfleet.live.status import figures_text, live_figures
from risfleet.live.supervisor import Supervisor
from risfleet.live.web import WebPage
from risfleet.models.card import SitePatterns
from risfleet.support.errors import InputError

ODD = "<img src=x onerror=alert(1)> & 50% #ü"
SURFACE = SitePatterns.of(4, 4, 2, np.arange(16, dtype=np.uint8)[None] % 2)


class Fleet:
    """A supervisor that has heard half a minute of health. The last site has lost its link."""

    def __init__(self, names):
        self.supervisor = Supervisor(names, LiveSettings(), 10, 60)
        for beat in range(0 if len(names) < 10 else 55, 60):
            for at, name in enumerate(names):
                power_dbm = round(-40 + 2 * math.sin(beat / 5 + at), 2)
                health = Health(
                    site=name,
                    activity="tracking",
                    readings=15 * beat,
                    power_dbm=power_dbm,
                    lowest_dbm=power_dbm - 1,
                    pattern=ODD,
                    direction_deg=(beat - 30, 5),
                    surface=SURFACE,
                    model="m-1",
                    can_roll_back=True,
                    alarms=(Alarm(kind="link_lost", text=ODD),) * (name == names[-1]),
                )
                self.supervisor.hear(health, beat / 2)

    def figures(self):
        return {"name": ODD, "simulated_clock": False, "round": 0, "rounds": 0, **self.supervisor.figures(30)}

    def supervising(self):
        return nullcontext(self.supervisor)


@contextmanager
def served(sites, **options):
    with WebPage(port=0, **options) as page:
        page.show(fleet := Fleet(sites))
        yield page, fleet.supervisor


def ask(page, path, method="GET", **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", page.port, timeout=60)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_only_its_own_host_names_are_answered():
    with served(["a"], names=["Lab.example"]) as (page, _):
        hosts = [
            "localhost:1",
            "127.0.0.1",
            "[::1]:80",
            "lab.example",
            "other.example",
            "127.0.0.1.example",
            "",
        ]
        assert [ask(page, "/api/status", Host=host)[0] for host in hosts] == [200] * 4 + [400] * 3
        with pytest.raises(InputError, match="cannot serve the page"):
            WebPage(port=page.port)


def test_a_change_needs_the_token():
    with served(["a"]) as (page, supervisor):
        for path in ("/api/train", "/api/sites/a/rollback"):
            assert ask(page, path, "POST")[0] == ask(page, path, "POST", Authorization="Bearer é")[0] == 401
            assert ask(page, path)[0] == 405
        assert (supervisor.training_is_due(0), supervisor.orders("a").leave) == (False, None)
        paths = "/api/train", "/api/sites/a/rollback", "/api/sites/b/rollback"
        statuses = [ask(page, path, "POST", Authorization=f"Bearer {page.token}")[0] for path in paths]
        assert statuses == [202, 202, 404]
        assert (supervisor.training_is_due(0), supervisor.orders("a").leave) == (True, "m-1")


def test_status_and_prometheus_have_the_pages_figures():
    with served(["a", name := 'b "\\\n']) as (page, _):
        figures, metrics = json.loads(ask(page, "/api/status")[1]), ask(page, "/metrics")[1]
        assert live_figures(f"{page.url}#token=x") == figures
    samples = {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(metrics)
        for sample in family.samples
    }
    assert samples["risfleet_site_power_dbm", name] == figures["sites"][1]["power_dbm"]
    assert [samples["risfleet_site_alarm", site, "link_lost"] for site in ("a", name)] == [0, 1]
    assert samples["risfleet_site_readings_total", "a"] == 885
    assert figures_text(figures).startswith("steering; 1 of 2 sites are healthy")


def test_a_browser_shows_a_site_rolls_it_back_and_notices_the_servers_end(browser):
    with served(["hall", ODD.replace("<img", "<b").replace("src", "id")]) as (page, supervisor):
        name = list(supervisor.sites)[1]
        browser.open(page.url)
        assert (browser.text("#healthy"), browser.text("#name")) == ("1 of 2", name)
        assert ODD in browser.text("#site-alarms")
        assert browser.value("document.querySelectorAll('main img, #x').length") == 0
        assert browser.value("document.querySelector('#power .trend').getTotalLength()") > 300
        assert browser.text("#beam-text") == "azimuth 29.0°, elevation 5.0°"
        assert browser.value("document.querySelector('#surface').width") == 320
        requests = [
            each["params"]["request"]["url"] for each in browser.events if "request" in each["params"]
        ]
        assert len(requests) > 5
        assert all(url.startswith(page.url) for url in requests)
        assert not {"Runtime.exceptionThrown", "Log.entryAdded"} & {each["method"] for each in browser.events}

        browser.click("#rollback")
        browser.wait_for("document.querySelector('#notice').innerText.includes('needs the token')")
        browser.open(f"{page.url}#token={page.token}")
        browser.click(".card")
        browser.wait_for("document.querySelector('#name').innerText === 'hall'")
        browser.click("#rollback")
        browser.wait_for("document.querySelector('#notice').innerText.includes('will go back')")
        assert [supervisor.orders(site).leave for site in supervisor.sites] == ["m-1", None]
        assert page.token not in browser.value("location.href")
    browser.wait_for("!document.querySelector('#stale').hidden")
    assert "does not answer" in browser.text("#stale")


@pytest.mark.parametrize("width", [360, 1280])
def test_two_hundred_sites_fit_with_the_alarm_first(browser, width):
    with served([f"building-b-site-{number}" for number in range(199)] + ["x" * 120]) as (page, _):
        browser.open(page.url, width)
        assert browser.value("document.documentElement.scrollWidth") <= width
        assert browser.text(".card").split() == ["x" * 120, "link", "lost"]
        cut = (
            "[...document.querySelectorAll('.card span')].filter((e) => e.scrollWidth > e.clientWidth).length"
        )
        assert browser.value(cut) == 1
        browser.click(".card:nth-child(2)")
        browser.wait_for("document.querySelector('#name').innerText === 'building-b-site-0'")
        browser.click("#events a")
        browser.wait_for("document.querySelector('#name').innerText.startsWith('xxx')")
        browser.value("filter.value = 'E-19'; filter.oninput()")
        assert browser.value("document.querySelectorAll('.card:not([hidden])').length") == 10
