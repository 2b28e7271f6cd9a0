"""What the package asks an app to install, and what it says when an extra is missing."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIRED = {canonicalize_name(one.name): one for one in map(Requirement, PROJECT["dependencies"])}
# The other extras are for LangChain to import, or for the user to run.
IMPORTED_EXTRAS = ("documents", "lancedb", "local", "mcp", "server")
OPTIONAL = {
    canonicalize_name(Requirement(line).name)
    for extra in IMPORTED_EXTRAS
    for line in PROJECT["optional-dependencies"][extra]
}


def imported_modules():
    for file in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            match node:
                case ast.Import(names=names):
                    yield from (alias.name for alias in names)
                case ast.ImportFrom(module=str(module), level=0):
                    yield module
                case ast.Call(func=ast.Name(id="import_module"), args=[ast.Constant(value=str(module))]):
                    yield module
                case ast.Call(func=ast.Attribute(attr="locate_file"), args=[ast.Constant(value=str(path))]):
                    yield path.removesuffix(".py").replace("/", ".")


@pytest.fixture(scope="module")
def imports():
    """Each module that src/ imports from another package, and that package. Several share the name `langgraph`."""
    owners = {
        ".".join((*file.parts[:-1], file.name.partition(".")[0])).removesuffix(".__init__"): name
        for package in distributions()
        for name in [canonicalize_name(package.name)]
        for file in package.files or ()
        if file.suffix in (".py", ".so", ".pyd")
    }

    def owner(module):
        assert module, "A module that src/ imports is not installed. Run `uv sync --all-extras`."
        return owners.get(module) or owner(module.rpartition(".")[0])

    own = {*sys.stdlib_module_names, "factkeep"}
    return {module: owner(module) for module in imported_modules() if module.partition(".")[0] not in own}


def test_what_is_imported_is_declared_and_nothing_else(imports):
    assert set(imports.values()) == REQUIRED.keys() | OPTIONAL


def test_a_package_whose_private_module_is_imported_has_an_upper_bound(imports):
    for package in {package for module, package in imports.items() if "._" in module}:
        assert any(bound.operator == "<" for bound in REQUIRED[package].specifier), package


def test_nothing_tells_people_to_install_it_by_name():
    """It is on no index, so the name would fetch somebody else's package. A new project gives its source."""
    by_name = re.compile(
        r"factkeep\[[\w,]++(?!\]\$source)|\b(?:pipx? install|uv add|uv tool install|uvx)(?: +-\S+)* +[\\\"']*factkeep\b"
    )
    listed = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    files = (ROOT / name for name in listed.split("\0"))
    texts = {file: file.read_text("utf-8", "ignore") for file in files if file.is_file() and file != Path(__file__)}
    assert [file for file, text in texts.items() if by_name.search(text)] == []
