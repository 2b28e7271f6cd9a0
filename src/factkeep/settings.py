"""Every setting. Each is a `FACTKEEP_*` variable or a line in `.env`; an argument to `Memory` wins."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from factkeep.domain.errors import ConfigurationError

StoreName: TypeAlias = Literal["chroma", "lancedb", "postgres"]
Policy: TypeAlias = Literal["batched", "every_turn", "on_request"]

_ROOT_MARKERS = ("langgraph.json", "pyproject.toml", ".git", ".factkeep")
_ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


def project_root() -> Path:
    """The nearest folder at or above the working directory that looks like a project, else that directory."""
    here = Path.cwd()
    # A home folder that is under git, or was once chatted in, must not pool the projects below it.
    folders = (folder for folder in (here, *here.parents) if folder != Path.home() and not _is_vault(folder))
    return next((f for f in folders if any((f / marker).exists() for marker in _ROOT_MARKERS)), here)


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
    chroma_url: str | None = None
    """A Chroma server, in place of the embedded one."""
    model: str | None = None
    memory_model: str | None = None
    embeddings: str | None = None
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
    consolidate_on_idle: bool = True
    mask_secrets: bool = True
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

    @classmethod
    def load(cls, **given: Any) -> Self:
        """Settings from the arguments that are not None, then the environment, then the project's `.env`.

        A relative `data_dir` is under the working directory if it is an argument, and else under the project's
        root, so that a notebook in a subfolder and `langgraph dev` agree.
        """
        if unknown := sorted(given.keys() - cls.model_fields.keys()):
            raise ConfigurationError(f"There is no setting {unknown[0]!r}. There are: {', '.join(cls.model_fields)}.")
        given = {name: value for name, value in given.items() if value is not None}
        root = project_root()
        try:
            settings = cls(_env_file=root / ".env", **given)
        except ValidationError as error:
            problems = (f"{e['loc'][0]} (FACTKEEP_{str(e['loc'][0]).upper()}): {e['msg']}" for e in error.errors())
            raise ConfigurationError(f"Correct this setting. {'; '.join(problems)}.") from None
        except ValueError as error:
            raise ConfigurationError(f"Correct this setting (lists and dicts are JSON): {error}.") from None
        if settings.store == "postgres" and not settings.database_url:
            raise ConfigurationError('store="postgres" needs a database. Set database_url or FACTKEEP_DATABASE_URL.')
        base = Path.cwd() if "data_dir" in given else root
        return settings.model_copy(update={"data_dir": (base / settings.data_dir.expanduser()).resolve()})
