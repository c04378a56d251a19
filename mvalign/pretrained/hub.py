"""Downloads from the Hugging Face hub: configs and safetensors by name, so never a pickle and never code."""

import re
from pathlib import Path
from time import sleep

from mvalign.errors import InputError
from mvalign.files import WEIGHTS

RECORD = "mvalign.json"
"""It marks a model folder of ours."""
SHIPPED = Path(__file__).parents[1] / "models" / "battle"
SHIPPED_CLIPS = SHIPPED.with_name("battle_clips")
"""The models that need no download."""
PAUSES = (1, 2, 4)
"""Seconds before each new try."""


def is_hub_id(name: str) -> bool:
    """`owner/name`, unless it reads as a path here."""
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", name, re.ASCII)) and not Path(name).parent.is_dir()


class UnreachableError(InputError):
    """The hub did not answer, and the cache has no copy."""


class Repository:
    """One revision of a repository; or what the cache has of it, when the hub does not answer."""

    def __init__(self, hub_id: str, marks: tuple[str, ...]) -> None:
        """It must have one of the files in `marks`."""
        self.id, self.revision, self.trouble = hub_id, "main", ""
        # The client retries for a file that it lacks, and answers at once for one that it has.
        for mark in sorted(marks, key=lambda mark: not isinstance(self._cached(mark), str)):
            if path := self.get(mark):
                self.folder, self.revision = path.parent, path.parent.name
                return
        raise self.unreachable() or InputError(f"The hub has no {hub_id} with a {' or '.join(marks)}.")

    def get(self, name: str) -> Path | None:
        """A file, downloaded unless it is in the cache, or None if there is no such file."""
        from huggingface_hub import _CACHED_NO_EXIST, errors

        if self.revision != "main" and self._cached(name) is _CACHED_NO_EXIST:
            return None
        try:
            return self._download(name)
        except errors.LocalEntryNotFoundError as error:
            cause = error.__cause__ or error
            # A mirror of the hub answers a bare 404 for a missing file, which the client takes for an outage.
            if not (isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code == 404):
                self.trouble = self.trouble or _gist(cause)
        except errors.EntryNotFoundError:
            pass
        except errors.GatedRepoError:
            self.trouble = "it is gated: accept its terms on the hub, and run `hf auth login`"
        except errors.RepositoryNotFoundError:
            self.trouble = "there is no such folder here, and no such public model on the hub"
        except Exception as error:  # The client raises those of its transports, which change between releases.
            raise InputError(f"Downloading {name} of {self.id} failed ({_gist(error)}). Run it again.") from None
        return None

    def get_network(self, folder: str) -> None:
        """One of our own: a config and its weights."""
        if self.get(f"{folder}/config.json"):
            self.get(f"{folder}/{WEIGHTS}")

    def unreachable(self) -> UnreachableError | None:
        """Why a file may be missing, if the hub is the reason."""
        if not self.trouble:
            return None
        advice = "Check the connection and HF_ENDPOINT, or download it elsewhere and give its folder."
        return UnreachableError(f"Cannot reach {self.id} ({self.trouble}). {advice}")

    def _download(self, name: str, pauses: tuple[int, ...] = PAUSES) -> Path:
        """The client retries everything but a server's error on the file's content."""
        from huggingface_hub import errors, hf_hub_download

        try:
            return Path(hf_hub_download(self.id, name, revision=self.revision, local_files_only=bool(self.trouble)))
        except errors.HfHubHTTPError as error:
            if not pauses or error.response.status_code < 500:
                raise
        sleep(pauses[0])
        return self._download(name, pauses[1:])

    def _cached(self, name: str) -> object:
        from huggingface_hub import errors, try_to_load_from_cache

        try:
            return try_to_load_from_cache(self.id, name, revision=self.revision)
        except errors.HFValidationError:
            raise InputError(f"{self.id} is neither a folder nor a hub id such as owner/name.") from None


def _gist(error: BaseException) -> str:
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[0][:200].rstrip(".")
