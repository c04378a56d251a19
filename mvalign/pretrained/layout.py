"""The files of a checkpoint in the layout of diffusers, and the configs of one that works in pixels. No torch here."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mvalign.errors import InputError
from mvalign.files import read_json

INDEX = "model_index.json"
SCHEDULER = "scheduler/scheduler_config.json"
SPEC = "stable.json"
LORA = "pytorch_lora_weights.safetensors"
TWIN = "twin.safetensors"
DIFFUSERS = "diffusion_pytorch_model"
WEIGHTS = {"unet": DIFFUSERS, "vae": DIFFUSERS, "text_encoder": "model", "text_encoder_2": "model"}
"""The stem of each part's weight files."""
TOKENIZER = ("tokenizer.json", "vocab.json", "merges.txt", "tokenizer_config.json", "special_tokens_map.json")
NOISE_KEYS = (
    *("num_train_timesteps", "beta_start", "beta_end", "beta_schedule", "trained_betas"),
    *("prediction_type", "rescale_betas_zero_snr"),
)

Files = Callable[[str], Path | None]
"""A name inside a checkpoint -> the file, or None. On the hub, asking downloads it."""


def inside(folder: Path) -> Files:
    return lambda name: folder / name if (folder / name).is_file() else None


@dataclass(frozen=True, kw_only=True)
class Layout:
    """A `UNet2DModel` and its scheduler. `StableLayout` adds the parts of a latent model."""

    unet: dict[str, Any]
    scheduler: dict[str, Any]
    flat: bool = False
    """Early checkpoints have no folders for their parts."""

    @staticmethod
    def read(files: Files, name: str) -> "Layout":
        flat = not files("unet/config.json") and bool(files("config.json"))
        unet = config_of(files, "config.json" if flat else "unet/config.json", name)
        scheduler = config_of(files, Path(SCHEDULER).name if flat else SCHEDULER, name)
        found = Layout(unet=unet, scheduler=scheduler, flat=flat)
        found.check_scheduler(name)
        channels = unet.get("in_channels", 3)
        if channels not in (1, 3) or unet.get("out_channels", 3) not in (channels, 2 * channels):
            raise unsupported(name, f"a model of something other than RGB or grey pictures ({channels} channels in)")
        if unet.get("class_embed_type") or unet.get("time_embedding_type") == "fourier":
            raise unsupported(name, "a model whose UNet needs more than a timestep and a class")
        if not (unet.get("sample_size") and isinstance(unet.get("block_out_channels"), list)):
            raise InputError(f"{name} is damaged: the config of its unet needs sample_size and block_out_channels.")
        return found

    @property
    def weighted(self) -> tuple[str, ...]:
        """The parts that have weights."""
        return ("unet",)

    @property
    def tokenizers(self) -> tuple[str, ...]:
        return ()

    @property
    def factor(self) -> int:
        """Pixels a side to a latent cell."""
        return 1

    @property
    def size(self) -> tuple[int, int]:
        """The width and height that it was trained on."""
        return self.in_pixels(self.unet["sample_size"])

    @property
    def noise(self) -> dict[str, Any]:
        """The keys of its scheduler that set the noise schedule."""
        return {key: self.scheduler[key] for key in NOISE_KEYS if key in self.scheduler}

    def size_for(self, pictures: tuple[int, int], resolution: int | None, multiple: int) -> tuple[int, int]:
        """The pictures' shape in sides of this `multiple`, the longer being `resolution` or the checkpoint's own."""
        scale = (resolution or max(self.size)) / max(pictures) / multiple
        width, height = (max(1, round(side * scale)) * multiple for side in pictures)
        return width, height

    def in_pixels(self, sample_size: int | list[int]) -> tuple[int, int]:
        height, width = sample_size if isinstance(sample_size, list) else (sample_size, sample_size)
        return width * self.factor, height * self.factor

    def place(self, name: str) -> str:
        """Where it has the file that `part/file` names."""
        return Path(name).name if self.flat else name

    def weight_files(self, files: Files, part: str, name: str) -> tuple[list[Path], str | None]:
        return _weight_files(lambda file: files(self.place(file)), part, name)

    def check_scheduler(self, name: str) -> None:
        scheduler = self.scheduler
        kind = str(scheduler.get("_class_name"))[:80]
        if kind.startswith("EDM") or any(key.startswith("edm_") or key == "sigma_data" for key in scheduler):
            raise unsupported(name, f"a model with the noise schedule of EDM ({kind})")
        if not ({"beta_start", "beta_end", "beta_schedule"} <= scheduler.keys() or scheduler.get("trained_betas")):
            # The defaults of diffusers need not be those that it trained with.
            raise InputError(f"{SCHEDULER} of {name} needs beta_start, beta_end and beta_schedule. {WHAT_WORKS}")


WHAT_WORKS = (
    "Use a checkpoint of SDXL or of Stable Diffusion 1.x or 2, such as prompthero/openjourney-v4, "
    "or a DDPM that works in pixels, such as google/ddpm-cifar10-32."
)


def unsupported(name: str, what: str) -> InputError:
    return InputError(f"{name} is {what}, which mvalign does not support. {WHAT_WORKS}")


def config_of(files: Files, file: str, name: str) -> dict[str, Any]:
    path = files(file)
    if path:
        return read_json(path)
    raise InputError(f"{name} has no {file}, so it is not a whole checkpoint in the layout of diffusers.")


def classes_of(index: dict[str, Any]) -> dict[str, str]:
    """Of the parts that a `model_index.json` lists."""
    return {part: entry[-1] for part, entry in index.items() if isinstance(entry, list) and entry and entry[-1]}


def is_pixel_index(index: dict[str, Any]) -> bool:
    classes = classes_of(index)
    return classes.keys() == {"unet", "scheduler"} and classes["unet"] == "UNet2DModel"


def _weight_files(files: Files, part: str, name: str) -> tuple[list[Path], str | None]:
    """A part's safetensors, whole or in shards, and their variant. Full precision is taken first."""
    for variant, infix in (None, ""), ("fp16", ".fp16"):
        whole = files(f"{part}/{WEIGHTS[part]}{infix}.safetensors")
        if whole:
            return [whole], variant
        index = files(f"{part}/{WEIGHTS[part]}.safetensors.index{infix}.json")
        if index:
            shards = _shards(files, part, index)
            if shards:
                return shards, variant
    raise InputError(
        f"{name} has no {part}/{WEIGHTS[part]}.safetensors. mvalign does not read .bin or .ckpt files, which can run "
        "code: if you trust them, open the checkpoint with diffusers and call save_pretrained."
    )


def _shards(files: Files, part: str, index: Path) -> list[Path]:
    """All that an index names, or none."""
    shards = []
    for shard in sorted(set(map(str, read_json(index).get("weight_map", {}).values()))):
        if shard != Path(shard).name or not shard.endswith(".safetensors"):
            return []
        path = files(f"{part}/{shard}")
        if not path:
            return []
        shards.append(path)
    return shards
