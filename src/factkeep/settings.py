"""Every setting. Each is a `FACTKEEP_*` variable or a line in `.env`; an argument to `Memory` wins."""

import os
import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

from dotenv import dotenv_values
from pydantic import BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from factkeep.domain.errors import ConfigurationError

StoreName: TypeAlias = Literal["chroma", "lancedb", "postgres"]
Policy: TypeAlias = Literal["batched", "every_turn", "on_request"]

EMBEDDING_TIMEOUT = 3.0

_ROOT_MARKERS = ("langgraph.json", "pyproject.toml", ".git", ".factkeep")
_STORAGE_VARIABLES = ("FACTKEEP_DATA_DIR", "FACTKEEP_DATABASE_URL", "FACTKEEP_ENCRYPTION_KEY")
# `factkeep rekey` reads the first. Kubernetes sets the others in every pod if a service's name starts with factkeep.
_NOT_SETTINGS = re.compile(r"FACTKEEP_(?:NEW_ENCRYPTION_KEY|(?:\w+_)?(?:SERVICE_HOST|(?:SERVICE_)?PORT(?:_\w+)?))")
_ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


def project_root() -> Path:
    """The nearest folder at or above the working directory that looks like a project, else that directory."""
    return next((folder for folder in _folders() if _has_marker(folder) or _sets_storage(folder)), Path.cwd())


def env_files() -> list[Path]:
    """The project's `.env` and any between it and the working directory. A later one wins."""
    root, here = project_root(), Path.cwd()
    return [folder / ".env" for folder in reversed((here, *here.parents)) if folder.is_relative_to(root)]


def read_env(*files: Path) -> dict[str, str]:
    found = (dotenv_values(file, encoding="utf-8-sig") for file in files if file.is_file())
    return {name: value for values in found for name, value in values.items() if value}


def _folders() -> list[Path]:
    here = Path.cwd()
    # A home folder that is under git, or was once chatted in, must not pool the projects below it.
    return [folder for folder in (here, *here.parents) if folder != Path.home() and not _is_vault(folder)]


def _has_marker(folder: Path) -> bool:
    return any((folder / marker).exists() for marker in _ROOT_MARKERS)


def _sets_storage(folder: Path) -> bool:
    """A service whose `.env` says where or how its data is kept is a project, whatever repository it is in."""
    return any(name.upper() in _STORAGE_VARIABLES for name in read_env(folder / ".env"))


def _is_vault(folder: Path) -> bool:
    """A vault is under git, but is not a project with a memory of its own."""
    return (folder / ".factkeep-vault").exists() and not (folder / ".factkeep").exists()


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="FACTKEEP_",
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        extra="ignore",
        frozen=True,
    )

    data_dir: Path = Path(".factkeep")
    store: Annotated[StoreName | None, _ANY_CASE] = None
    """None keeps to the store that the data already uses, and starts on Chroma."""
    database_url: SecretStr | None = None
    database_schema: str | None = Field(default=None, pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,62}$")
    """The Postgres schema that holds the tables. None takes the first on the connection's `search_path`."""
    database_connections: int = Field(default=4, ge=2, le=1000)
    """The most connections to Postgres that one `Memory` has open."""
    chroma_url: str | None = None
    """A Chroma server, in place of the embedded one."""
    model: str | None = None
    memory_model: str | None = None
    embeddings: str | None = None
    embedding_timeout: float = Field(default=EMBEDDING_TIMEOUT, gt=0, le=3600)
    """How many seconds a read or a write waits for `embeddings` before it goes on with keywords."""
    extractor: Annotated[Literal["llm", "verbatim", "mem0"] | None, _ANY_CASE] = None
    encryption_key: SecretStr | None = None
    policy: Annotated[Policy, _ANY_CASE] = "batched"
    """When messages go to the extractor."""
    instructions: str = ""
    """The app's own guidance for the extractor."""
    categories: dict[str, str] = Field(default_factory=dict)
    """The app's own categories of fact, each with a description for the extractor."""
    pinned_categories: frozenset[str] = frozenset()
    """Categories to pin beside allergies and medication."""
    profile: bool = True
    """Whether every prompt has the user's profile."""
    consolidate_on_idle: bool = True
    mask_secrets: bool = True
    forget_in_chat: bool = True
    """Whether a user can have things forgotten by asking in the chat."""
    undo_hours: float = Field(default=24, ge=0, le=24 * 365)
    """How long a forget from the chat can be undone. 0 purges at once."""
    message_days: int | None = Field(default=None, gt=0, le=36_500)
    fact_days: int | None = Field(default=None, gt=0, le=36_500)
    """How long messages and facts are kept. None keeps them for good."""
    context_window: int | None = Field(default=None, ge=1000)
    """In tokens. None takes it from the model's profile."""
    checkpoints_kept: int = Field(default=64, ge=0)
    """How many of a thread's latest checkpoints stay for time travel. 0 keeps all."""
    cache_mb: int = Field(default=256, ge=0)
    """The bound on the in-process recall cache. 0 turns it off."""
    workers: int = Field(default=2, ge=0, le=64)
    """Extraction threads in this process. 0 leaves the queue to `factkeep worker` and `flush()`."""
    api_keys: dict[SecretStr, str] = Field(default_factory=dict)
    """For `factkeep serve`: each key, and the user whose memory it opens."""
    service_key: SecretStr | None = None
    """For `factkeep serve`: a key that acts for any user. To rotate it, give two with a space between."""

    @classmethod
    def load(cls, **given: Any) -> Self:
        """Settings from the arguments that are not None, then the environment, then the project's `.env`.

        A relative `data_dir` is under the working directory if it is an argument, and else under the project's
        root, so that a notebook in a subfolder and `langgraph dev` agree.
        """
        if unknown := sorted(given.keys() - cls.model_fields.keys()):
            raise _unknown(unknown[0], cls.model_fields)
        given = {name: value for name, value in given.items() if value is not None}
        root, files = project_root(), env_files()
        _check_names([*os.environ, *read_env(*files)])
        try:
            settings = cls(_env_file=files, **given)
        except ValidationError as error:
            problems = (f"{e['loc'][0]} (FACTKEEP_{str(e['loc'][0]).upper()}): {e['msg']}" for e in error.errors())
            raise ConfigurationError(f"Correct this setting. {'; '.join(problems)}.") from None
        except ValueError as error:
            raise ConfigurationError(f"Correct this setting (lists and dicts are JSON): {error}.") from None
        if settings.store == "postgres" and not settings.database_url:
            raise ConfigurationError('store="postgres" needs a database. Set database_url or FACTKEEP_DATABASE_URL.')
        base = Path.cwd() if "data_dir" in given else root
        data_dir = (base / settings.data_dir.expanduser()).resolve()
        if "data_dir" not in given and not data_dir.exists() and not _has_marker(root):
            _check_none_above(root, data_dir)
        return settings.model_copy(update={"data_dir": data_dir})


def _check_names(variables: Iterable[str]) -> None:
    """A misspelt variable would leave its setting at the default, such as no encryption."""
    known = [f"FACTKEEP_{name.upper()}" for name in Settings.model_fields]
    for name in sorted({variable.upper() for variable in variables}.difference(known)):
        ours = name.startswith("FACTKEEP_") or (name.startswith("F") and get_close_matches(name, known, cutoff=0.9))
        if ours and not _NOT_SETTINGS.fullmatch(name):
            raise _unknown(name, known)


def _unknown(name: str, known: Iterable[str]) -> ConfigurationError:
    [nearest] = get_close_matches(name, list(known), n=1, cutoff=0)
    return ConfigurationError(f"There is no setting {name!r}. Did you mean {nearest}? Correct it or remove it.")


def _check_none_above(root: Path, data_dir: Path) -> None:
    """Refuses to start an empty memory for a service whose data may be in its repository's folder."""
    outer = next(filter(_has_marker, _folders()), None)
    if outer is None:
        return
    named = os.environ.get("FACTKEEP_DATA_DIR") or read_env(outer / ".env").get("FACTKEEP_DATA_DIR", ".factkeep")
    if (theirs := outer / Path(named).expanduser()).is_dir():
        raise ConfigurationError(
            f"{root / '.env'} puts this memory in {data_dir}, which does not exist, but there is one in {theirs}. "
            "If that one is this service's, move it there, and encrypt it with `factkeep rekey` if there is a key. "
            f"To start with an empty memory, create {data_dir}."
        )
