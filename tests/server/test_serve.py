import json
import re
import socket
import subprocess
import sys

import httpx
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


def test_a_port_in_use_is_explained_and_no_link_is_printed():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = CliRunner().invoke(app, ["serve", f"--port={taken.getsockname()[1]}"])
    assert isinstance(result.exception, ConfigurationError)
    assert ("--port" in str(result.exception), result.output) == (True, "")
