"""Asks which model `factkeep chat` should use, the first time that it runs in a terminal, and remembers the answer."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import typer

from factkeep.cli.display import plain
from factkeep.domain.errors import ConfigurationError, StorageError
from factkeep.models.chat import named_model
from factkeep.models.local_chat import DOWNLOAD_SIZE
from factkeep.settings import Settings
from factkeep.stores.ledger.database import make_data_dir

_CHOICE_FILE = "chat-model.txt"
_BUILT_IN = "built-in"


class _Provider(NamedTuple):
    title: str
    name: str
    """LangChain's name for it, which is also the name of our extra."""
    key_variable: str


_PROVIDERS = (_Provider("OpenAI", "openai", "OPENAI_API_KEY"), _Provider("Anthropic", "anthropic", "ANTHROPIC_API_KEY"))


def chosen_model(settings: Settings, *, ask_again: bool = False) -> str | None:
    """The name of the chat's model, or None for the built-in one.

    `FACTKEEP_MODEL` wins. Outside a terminal nothing is asked and a remembered choice is not used, so that a script
    does the same whatever was once picked in its folder.

    Raises:
        ConfigurationError: `ask_again` would have no effect, or the remembered model cannot start.
    """
    in_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    if ask_again and settings.model:
        raise ConfigurationError(f"FACTKEEP_MODEL is set to {settings.model}, and wins over a choice. Unset it first.")
    if ask_again and not in_terminal:
        raise ConfigurationError("--choose-model needs a terminal. In a script, set FACTKEEP_MODEL.")
    if settings.model or not in_terminal:
        return settings.model

    file = settings.data_dir / _CHOICE_FILE
    if ask_again or not (choice := _read_choice(file)):
        choice = _ask()
        _save_choice(file, choice)
    elif problem := _problem_with(choice):
        raise ConfigurationError(f"{problem} To use another model, run `factkeep chat --choose-model`.")
    typer.secho(f"Model: {plain(choice)}. To change it, run `factkeep chat --choose-model`.", dim=True)
    return None if choice == _BUILT_IN else choice


def _ask() -> str:
    """Asks until the answer is a model that can start. Starting one sends nothing, so a misspelt name passes."""
    with_key = [provider for provider in _PROVIDERS if os.environ.get(provider.key_variable)]
    usable = [provider for provider in with_key if find_spec(f"langchain_{provider.name}")]
    labels = [
        *(f"{provider.title} ({provider.key_variable} is set)" for provider in usable),
        "Any model, by name",
        f"The built-in model: small, runs on this machine, needs no key (a {DOWNLOAD_SIZE} download, once)",
    ]
    numbers = [str(number) for number in range(1, len(labels) + 1)]
    typer.echo("Which model should reply? One from a provider also reads your messages to extract facts.")
    for number, label in zip(numbers, labels, strict=True):
        typer.echo(f"  {number}. {label}")
    for provider in with_key:
        if provider not in usable:
            typer.echo(f"{provider.key_variable} is set. To use {provider.title}, {_install_advice(provider.name)}.")

    while True:
        # The default is the one that costs nothing and sends nothing.
        answer = typer.prompt("Your choice", default=numbers[-1]).strip()
        if answer not in numbers:
            typer.echo(f"Type a number from 1 to {numbers[-1]}.")
            continue
        if answer == numbers[-1]:
            choice = _BUILT_IN
        elif answer == numbers[-2]:
            choice = typer.prompt("The model's name, as provider:model").strip()
        else:
            provider = usable[numbers.index(answer)]
            name = typer.prompt(f"The model's name at {provider.title} (.env.example has an example)").strip()
            choice = f"{provider.name}:{name.removeprefix(f'{provider.name}:')}"
        if not (problem := _problem_with(choice)):
            return choice
        typer.secho(plain(problem), fg="red")


def _problem_with(choice: str) -> str | None:
    if choice == _BUILT_IN:
        return None if find_spec("mistralrs") else f"For the built-in model, {_install_advice('local')}."
    prefix, colon, name = choice.partition(":")
    if not prefix or (colon and not name):
        return "The model's name is missing."
    if any(prefix == provider.name for provider in _PROVIDERS) and not find_spec(f"langchain_{prefix}"):
        return f"For {choice}, {_install_advice(prefix)}."
    try:
        named_model(choice)
    except ConfigurationError as error:
        # The error's own advice is to set FACTKEEP_MODEL, which is not how this model was named.
        return f"Cannot start {choice}: {str(error.__cause__).strip().rstrip('.')}."
    return None


def _install_advice(extra: str) -> str:
    return f'run `pip install ".[{extra}]"` in your clone of factkeep'


def _read_choice(file: Path) -> str:
    try:
        return file.read_text("utf-8").strip()
    except (OSError, UnicodeError):
        return ""


def _save_choice(file: Path, choice: str) -> None:
    make_data_dir(file.parent)
    try:
        file.write_text(f"{choice}\n", "utf-8")
    except OSError as error:
        raise StorageError(f"Cannot write {file}: {error.strerror}. Choose a writable data folder.") from error
