"""A client that is generated from the OpenAPI document passes TypeScript's strict checks, and runs in Node."""

import json
import shutil
import subprocess
from pathlib import Path

from tests.server.conftest import SERVICE_KEY

PROJECT = Path(__file__).with_name("node")
TOOLS = PROJECT / "node_modules/.bin"


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_generated_client_serves_a_user_from_node(ana, tmp_path):
    if not TOOLS.exists():
        run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", cwd=PROJECT)
    (tmp_path / "openapi.json").write_bytes(ana.api.get(f"{ana.url}/openapi.json").content)
    for name in ("package.json", "backend.ts", "tsconfig.json"):
        shutil.copy(PROJECT / name, tmp_path)

    run(TOOLS / "openapi-ts", "--input", "./openapi.json", "--output", "client")
    run(TOOLS / "tsc")
    assert json.loads(run("node", "backend.js", ana.url, SERVICE_KEY)) == {
        "cited": ["swarms.md"],
        "users": ["Zoë 王"],
        "facts": ["The hives face south"],
        "nobody": True,
        "erased": 1,
        "afterwards": 401,
    }
