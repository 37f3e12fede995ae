import subprocess

from django.core import checks

from krebs_site import doctor
from krebs_site.doctor import examine
from krebs_site.launcher import apparmor


def problems(findings):
    return {finding.subject: finding.fix for finding in findings if finding.failed}


def test_a_site_without_workers_is_told_how_to_start_them(db):
    found = problems(examine())
    assert "krebs worker" in found["Workers"]
    assert "krebs scheduler" in found["Scheduler"]
    assert not found.keys() & {"Database", "Broker", "Settings"}


def test_a_check_that_breaks_hides_no_other(db, monkeypatch):
    def check_broker():
        return 1 / 0

    monkeypatch.setattr(doctor, "check_broker", check_broker)
    assert problems(examine()).keys() >= {"Broker", *problems(doctor.check_workers())}


def test_an_unreachable_database_fails_the_command(unstarted, settings):
    servers = {"DATABASE_URL": f"postgresql:///krebs?host={unstarted.folder}", "REDIS_URL": settings.REDIS_URL}
    done = unstarted.krebs("doctor", env=servers)
    assert done.returncode == 1
    assert "FAIL  Database" in done.stdout
    assert "DATABASE_URL" in done.stdout
    assert "ok    Broker" in done.stdout


def test_healthz_names_what_is_missing(db, client):
    answer = client.get("/healthz")
    assert answer.status_code == 503
    assert answer.json() == {"database": True, "broker": True, "worker": False, "scheduler": False, "disk": True}


def test_an_exposed_site_is_warned(settings):
    assert checks.run_checks(tags=["krebs"]) == []
    settings.HTTP_HOST, settings.KREBS_URL, settings.DEBUG = "0.0.0.0", "http://krebs.example.com", True
    assert [warning.id for warning in checks.run_checks(tags=["krebs"])] == ["krebs.W002", "krebs.W003"]


def test_on_ubuntu_one_command_allows_the_full_sandbox(tmp_path, monkeypatch, programs):
    monkeypatch.setattr(apparmor, "SWITCH", tmp_path / "switch")
    monkeypatch.setattr(apparmor, "PROFILE", str(tmp_path / "profile"))
    scripts = {"it's bwrap": "exit 1", "sudo": '"$@"', "apparmor_parser": 'cp "$2" "$2.loaded"'}
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    refused = tmp_path / "it's bwrap"
    assert apparmor.command_for(refused) == ""
    (tmp_path / "switch").mkdir()  # It cannot be read, as on kernels that keep it for root.
    assert apparmor.command_for(programs / "bwrap") == ""
    subprocess.run(apparmor.command_for(refused), shell=True, check=True, env={"PATH": f"{tmp_path}:/usr/bin"})
    assert f'"{refused}" flags=(unconfined) {{ userns, }}' in (tmp_path / "profile.loaded").read_text()


def test_links_to_the_loopback_are_a_mistake_only_if_nobody_chose_them(settings, monkeypatch):
    settings.HTTP_HOST, settings.KREBS_URL = "0.0.0.0", "http://127.0.0.1:3000"
    monkeypatch.delenv("KREBS_URL", raising=False)
    assert [warning.id for warning in checks.run_checks(tags=["krebs"])] == ["krebs.W001"]
    monkeypatch.setenv("KREBS_URL", settings.KREBS_URL)
    assert checks.run_checks(tags=["krebs"]) == []
