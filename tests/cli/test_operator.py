import json

import pytest
from typer.testing import CliRunner

from factkeep import ExtractionError, Memory
from factkeep.cli import app
from tests.extractors import Proposing


def run(*arguments, exit_code=0):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def fail_a_job(user_id, extractor_name):
    extractor = Proposing(lambda _: 1 / 0)
    extractor.name = extractor_name
    with Memory(extractor=extractor, workers=0) as memory, pytest.raises(ExtractionError):
        memory.add("I keep bees.", user_id=user_id)
        memory.flush(user_id=user_id)


def test_another_users_failed_jobs_show_in_doctor_and_health_until_they_are_retried():
    fail_a_job("bo\x1b[2J", "verbatim")
    doctor = run("doctor").stdout
    assert "factkeep jobs" in doctor and "sound" not in doctor and "bo" not in doctor
    assert "1 of the jobs failed" in run("health", exit_code=1).stdout
    listed = run("jobs").stdout
    assert "ZeroDivisionError" in listed and "\x1b" not in listed
    assert 'factkeep_jobs_failed{kind="extract"} 1.0' in run("metrics").stdout

    assert run("jobs", "--retry").stdout == "Retried 1 job; 0 still failing.\nNo failed jobs.\n"
    assert (run("health").stdout, "sound" in run("doctor").stdout) == ("Ready.\n", True)
    fail_a_job("bo", "one that the command does not have")
    assert len(json.loads(run("jobs", "--retry", "--json", exit_code=1).stdout)) == 1


def test_keys_users_and_public_spaces_are_managed_from_the_command_line():
    key = run("keys", "create", "--user", "ana", "--name", "laptop").stdout.strip()
    [listed] = json.loads(run("keys", "list", "--user", "ana", "--json").stdout)
    assert (listed["name"], listed["id"] in key, "key" in listed) == ("laptop", True, False)
    run("keys", "revoke", listed["id"])
    assert run("keys", "list", "--user", "ana").stdout == "ana has no stored keys.\n"

    run("spaces", "publish", "handbook", "--user", "hr")
    assert run("spaces", "list").stdout == "handbook\n"
    run("spaces", "unpublish", "handbook")
    assert run("spaces", "list").stdout == "No space is public.\n"

    page = run("users", "--limit=1", "--json")
    assert ([user["user_id"] for user in json.loads(page.stdout)], "--offset 1" in page.stderr) == (["ana"], True)
    assert run("users", "H").stdout.splitlines()[1].split() == ["0", "0", "0", "hr"]
    assert run("costs").stdout == "No model has been called.\n"
