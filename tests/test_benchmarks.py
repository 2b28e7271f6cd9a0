"""Benchmarks are run by hand, so only this notices when one imports a name that has moved."""

import pkgutil
from importlib import import_module

import benchmarks


def test_every_benchmark_imports():
    names = [module.name for module in pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")]
    assert "benchmarks.extraction" in [import_module(name).__name__ for name in names]
