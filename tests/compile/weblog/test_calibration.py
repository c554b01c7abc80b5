from datetime import datetime

import pytest

from quickthorn.errors import InputError
from quickthorn.model import load_models
from quickthorn_compile.weblog.calibration import calibrate_requests
from tests.support import access_logs as logs
from tests.support.access_logs import ATTACKER, START_S, everyday, opened, scan, stream, text, uuid, word, write
from tests.support.site_bundle import calibrated

HARMLESS = {
    "another day": everyday(START_S + 86400),
    "a page of broken images": stream(80, 80, lambda n: f"/img/{word(n)}.png", 404),
    "a photo app's burst": stream(2000, 150, lambda n: f"/api/assets/{uuid(n)}/thumbnail?size=preview"),
    "thumbnails that are not made yet": stream(500, 100, lambda n: f"/api/assets/{uuid(n)}/thumbnail", 404),
    "an app whose token has run out": stream(500, 100, lambda n: f"/api/assets/{uuid(n)}/thumbnail", 401),
    "a photo upload": stream(600, 20, "/api/assets", 201, method="POST"),
    "a crawler with dead links": stream(3000, 5, lambda n: f"/blog/{word(n)}", lambda n: 200 if n % 8 else 404),
    "a sync client": stream(600, 30, lambda n: f"/dav/Mom's%20{word(n // 2)}", lambda n: 207 if n % 2 else 401),
    "a backend that is down": stream(300, 20, lambda n: f"/api/{word(n)}", 502, method="POST"),
    "a poller of a page that is gone": stream(1000, 1, "/status", 404),
    "a chat's long poll": stream(600, 2, "/api/sessions/7/events", 200, method="POST"),
    "a forgotten password": stream(8, 0.2, "/login", 401, method="POST"),
    "a file manager": stream(40, 10, lambda n: f"/dav/._{word(n)}", 404, method="PROPFIND"),
    "a backup that asks before it uploads": stream(100, 4, lambda n: f"/backup/{word(n)}", 404, method="HEAD")
    + stream(100, 4, lambda n: f"/backup/{word(n)}", 201, method="PUT", start_s=START_S + 0.1),
    "a dashboard whose token has run out": stream(600, 1, "/api/states", 401),
    "a dashboard with an odd query": stream(60, 1, lambda n: f"/query?q=%7Bjob%3D%60x%60%7D&start={n}"),
    "an app that waits for a login": stream(120, 1, "/login/v2/poll", 404, method="POST"),
    "a sensor whose server is broken": stream(600, 1, "/api/write", 500, method="POST"),
}
ATTACKS = {
    "guessing paths": ("scan", 2, scan()),
    "guesses among many good requests": ("scan", 2, scan() + stream(300, 50, "/")),
    "one guess a second": ("scan", 15, scan(100, 1)),
    "one guess in ten seconds": ("scan", 450, scan(100, 0.1)),
    "injection that is answered with 200": ("scan", 5, stream(50, 4, lambda n: f"/wiki?id={n}')+or+{word(n)}--")),
    "fuzzing a form": ("scan", 5, stream(100, 5, "/search", 500, method="POST")),
    "guessing at a form": ("brute_force", 10, stream(100, 3, "/login", 200, method="POST")),
    "guessing at basic authentication": ("brute_force", 10, stream(100, 3, "/admin/", 401)),
    "guessing at a form that redirects": ("brute_force", 10, stream(100, 3, "/login", 302, method="POST")),
    "guessing at an API's login": ("brute_force", 10, stream(100, 3, "/api/login", 401)),
    "a flood that dodges the cache": ("flood", 5, stream(5000, 1000, lambda n: f"/?r={n}")),
    "a flood": ("flood", 3, stream(2000, 400, "/")),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    return load_models(calibrated(write(folder / "normal.log", everyday()), folder))


def delay_s(alert, start_s):
    return datetime.fromisoformat(alert.time).timestamp() - start_s


@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_clients_that_the_site_never_saw_stay_quiet(models, name):
    assert opened(models, text(HARMLESS[name])) == []


@pytest.mark.parametrize("name", ATTACKS)
def test_attacks_are_caught_by_their_behaviour(models, name):
    kind, within_s, hits = ATTACKS[name]
    (alert,) = opened(models, text(everyday() + hits))
    assert (alert.kind, alert.src_ip) == (kind, ATTACKER)
    assert delay_s(alert, START_S) <= within_s


def test_one_client_is_one_incident_whatever_it_does(models):
    guessing = stream(100, 3, "/login", 200, method="POST", start_s=START_S + 600)
    others = scan(client="203.0.113.10") + scan(client="scanner.example")
    alerts = opened(models, text(scan() + guessing + others))
    assert [alert.src_ip for alert in alerts] == [ATTACKER, "203.0.113.10", None]


def test_what_a_site_s_own_clients_do_raises_its_limits(models, tmp_path):
    app = stream(9, 9, lambda n: f"/api/{word(n)}", 404, client="192.168.1.50")
    assert len(opened(models, text(app))) == 1
    learned = load_models(calibrated(write(tmp_path / "normal.log", everyday() + app), tmp_path))
    assert [alert.src_ip for alert in opened(learned, text(app + scan()))] == [ATTACKER]


def test_an_attacker_in_the_log_is_not_learned_unless_trusted(tmp_path, caplog):
    log = write(tmp_path / "public.log", everyday() + scan())
    assert len(opened(load_models(calibrated(log, tmp_path)), text(scan()))) == 1
    assert f"{ATTACKER} (scan)" in caplog.text
    assert opened(load_models(calibrated(log, tmp_path, trust=True)), text(scan())) == []


@pytest.mark.parametrize(("proxies", "warned"), [("[]", True), ("[10.0.0.1]", False)])
def test_a_proxy_that_is_not_listed_is_pointed_out(tmp_path, caplog, proxies, warned):
    hits = [hit._replace(client="10.0.0.1", tail=f' "{hit.client}"') for hit in everyday()]
    (tmp_path / "config.yaml").write_text(f"access_log: {{trusted_proxies: {proxies}}}")
    calibrate_requests([write(tmp_path / "a.log", hits)], None, False, tmp_path / "config.yaml")
    assert ("such as 10.0.0.1" in caplog.text) is warned


def test_a_log_with_nothing_normal_is_refused(tmp_path):
    with pytest.raises(InputError, match="--trust"):
        calibrate_requests([write(tmp_path / "scan.log", scan())], None, False, None)


def test_the_command_can_add_to_a_bundle_and_stores_no_path(cli, tmp_path):
    cli("calibrate", write(tmp_path / "a.log", everyday()), "--model", "default", "-o", tmp_path / "both.qtm")
    *others, site = load_models(tmp_path / "both.qtm")
    assert ({model.spec.input for model in others}, site.spec.input) == ({"host"}, "request")
    assert "wiki" not in repr(site.spec)


@pytest.mark.parametrize(("learned", "judged"), [(2, 3), (3, 2)])
def test_one_published_day_fits_the_other_and_real_scanners_are_caught(data_dir, tmp_path, learned, judged):
    models = load_models(calibrated(data_dir / f"tables/web/ait_harrison_access_{learned}.log.gz", tmp_path))
    lines = logs.published(data_dir, f"ait_harrison_access_{judged}")
    assert len(opened(models, lines.decode())) <= 1
    day = logs.hits_of(lines)
    start_s = day[len(day) // 2].time_s
    for scanner in ("acunetix", "netsparker", "w3af"):
        merged = text(day + logs.disguised_scan(logs.published(data_dir, f"scanner_{scanner}"), start_s))
        first = next(alert for alert in opened(models, merged) if alert.src_ip == ATTACKER)
        assert 0 <= delay_s(first, start_s) <= 10
