"""Downloads from the Hugging Face hub: configs and safetensors by name, so never a pickle and never code."""

import logging
import re
from pathlib import Path

from mvalign.diffusion.stable import layout
from mvalign.errors import InputError

log = logging.getLogger(__name__)

PATIENCE = 4
"""Seconds for the hub to answer."""
OURS = ("causal.json", "trained_on.txt", layout.NOTES, layout.LORA, "reader/config.json", "unet/config.json")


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
        path = next(filter(None, map(self.get, marks)), None)
        if path is None:
            raise self.unreachable() or InputError(f"{hub_id} has no {' or '.join(marks)}, so mvalign cannot use it.")
        self.folder, self.revision = path.parent, path.parent.name

    def get(self, name: str) -> Path | None:
        """A file, downloaded unless it is in the cache, or None if there is no such file."""
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        try:
            cached = try_to_load_from_cache(self.id, name, revision=self.revision)
        except errors.HFValidationError:
            raise InputError(f"{self.id} is neither a folder nor a hub id such as owner/name.") from None
        known = Path(cached) if isinstance(cached, str) else None
        if (known and self.revision != "main") or self.trouble:
            return known
        if not self._exists(name):
            return known if self.trouble else None
        try:
            return Path(hf_hub_download(self.id, name, revision=self.revision))
        except Exception as error:  # The client raises those of its transports, which change between releases.
            raise InputError(f"Downloading {name} of {self.id} failed ({_gist(error)}). Run it again.") from None

    def unreachable(self) -> UnreachableError | None:
        advice = "Check the connection and HF_ENDPOINT, or download it elsewhere and give its folder."
        return UnreachableError(f"Cannot reach {self.id} ({self.trouble}). {advice}") if self.trouble else None

    def _exists(self, name: str) -> bool:
        """Asked once and briefly: the download itself would try again for minutes."""
        from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

        try:
            size = get_hf_file_metadata(hf_hub_url(self.id, name, revision=self.revision), timeout=PATIENCE).size or 0
        except errors.EntryNotFoundError:
            return False
        except errors.OfflineModeIsEnabled:
            self.trouble = "HF_HUB_OFFLINE is set"
        except errors.GatedRepoError:
            self.trouble = "it is gated: accept its terms on the hub, and run `hf auth login`"
        except errors.RepositoryNotFoundError:
            self.trouble = "there is no such folder here, and no such public model on the hub"
        except Exception as error:
            self.trouble = _gist(error)
        else:
            if size > 10**8:
                log.info("Downloading %s of %s, %.1f GB.", name, self.id, size / 1e9)
        return not self.trouble


def _gist(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200].rstrip(".")


def download(hub_id: str, *, weights: bool = True) -> Path:
    """One of our model folders, or a Stable Diffusion checkpoint, whose configs are checked before its weights come."""
    repository = Repository(hub_id, ("mvalign.json", layout.INDEX))
    try:
        if repository.get("mvalign.json"):
            own = (f"{part}/{layout.DIFFUSERS}.safetensors" for part in ("reader", "unet") if weights)
            for name in (*OURS, *own):
                repository.get(name)
        if repository.get(layout.INDEX):
            layout.Layout.read(repository.get, hub_id)
            for part in layout.WEIGHTS if weights else ():
                layout.weight_files(repository.get, part, hub_id)
    except InputError as error:
        raise repository.unreachable() or error from None
    return repository.folder
