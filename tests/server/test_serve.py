import json
import re
import signal
import socket
import subprocess
import sys

import httpx
import pytest
import uvicorn
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from factkeep import ConfigurationError
from factkeep.cli import app


def test_the_printed_key_and_those_of_the_settings_work_until_it_is_stopped(tmp_path):
    (tmp_path / ".env").write_text(f"FACTKEEP_API_KEYS='{json.dumps({'b' * 20: 'bo'})}'\r\n", encoding="utf-8-sig")
    command = [sys.executable, "-m", "factkeep.cli", "serve", "--user=ana", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url, key = re.search(r"(http://127\.0\.0\.1:\d+)/#key=(\S+)", process.stdout.readline()).groups()
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                users = [
                    client.get("/api/me", headers={"Authorization": f"Bearer {k}"}).json() for k in (key, "b" * 20)
                ]
        finally:
            process.terminate()
        output, errors = process.communicate()
    assert [user["user_id"] for user in users] == ["ana", "bo"]
    assert (process.returncode, errors, "/api/me" in output) == (0, "", False)


@pytest.mark.parametrize("options", [[], ["--operator", "--open-metrics"]])
def test_with_a_service_key_set_only_the_operator_option_prints_a_key(monkeypatch, options):
    served = []
    monkeypatch.setenv("FACTKEEP_SERVICE_KEY", "s" * 20)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(uvicorn.Server, "run", lambda server, _: served.append(server.config.app))
    output = CliRunner().invoke(app, ["serve", "--port=0", *options], catch_exceptions=False).output
    printed, api = re.findall(r"#key=(\S+)", output), TestClient(served[0], "http://localhost")
    assert (len(printed), "s" * 20 in output) == (1 if options else 0, False)
    for key in ("s" * 20, *printed):
        assert api.get("/api/me", headers={"Authorization": f"Bearer {key}"}).json()["operator"]
    assert api.get("/metrics").status_code == (200 if options else 401)


def test_a_port_in_use_is_explained_and_no_link_is_printed():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = CliRunner().invoke(app, ["serve", f"--port={taken.getsockname()[1]}"])
    assert isinstance(result.exception, ConfigurationError)
    assert ("--port" in str(result.exception), result.output) == (True, "")
