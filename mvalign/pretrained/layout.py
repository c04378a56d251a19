"""The files of a checkpoint in the layout of diffusers, and which architectures we take. No torch here."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mvalign.errors import InputError
from mvalign.files import read_json

INDEX, SPEC, LORA = "model_index.json", "stable.json", "pytorch_lora_weights.safetensors"
TWIN = "twin.safetensors"
SCHEDULER = "scheduler/scheduler_config.json"
DIFFUSERS = "diffusion_pytorch_model"
WEIGHTS = {"unet": DIFFUSERS, "vae": DIFFUSERS, "text_encoder": "model", "text_encoder_2": "model"}
"""The stem of each part's weight files."""
TOKENIZER = ("tokenizer.json", "vocab.json", "merges.txt", "tokenizer_config.json", "special_tokens_map.json")
CLASSES = {"unet": "UNet2DConditionModel", "vae": "AutoencoderKL", "text_encoder": "CLIPTextModel"}
XL_CLASSES = CLASSES | {"text_encoder_2": "CLIPTextModelWithProjection"}
PREDICTIONS = {"epsilon": "noise", "v_prediction": "v"}
OTHER_INPUTS = "addition_embed_type", "class_embed_type", "num_class_embeds", "time_cond_proj_dim", "encoder_hid_dim"

Files = Callable[[str], Path | None]
"""A name inside a checkpoint -> the file, or None. On the hub, asking downloads it."""


def inside(folder: Path) -> Files:
    return lambda name: folder / name if (folder / name).is_file() else None


@dataclass(frozen=True)
class Layout:
    """The configs of a checkpoint that we can use."""

    unet: dict[str, Any]
    vae: dict[str, Any]
    text_encoder: dict[str, Any]
    scheduler: dict[str, Any]
    text_encoder_2: dict[str, Any] | None = None
    """SDXL's."""
    zero_empty: bool = False
    """Whether the empty caption is encoded as zeros."""
    twin: bool = False
    """Whether it is a twin of ours, whose UNet also takes the factual latent."""

    @staticmethod
    def read(files: Files, name: str) -> "Layout":
        def config(file: str) -> dict[str, Any]:
            path = files(file)
            if path:
                return read_json(path)
            raise InputError(f"{name} has no {file}, so it is not a whole checkpoint in the layout of diffusers.")

        index = config(INDEX)
        parts = {part: config(f"{part}/config.json") for part in _classes(index, name)}
        zero_empty = "text_encoder_2" in parts and bool(index.get("force_zeros_for_empty_prompt", True))
        twin = "Pix2Pix" in str(index.get("_class_name")) and bool(files(TWIN))
        found = Layout(**parts, scheduler=config(SCHEDULER), zero_empty=zero_empty, twin=twin)
        found._check(name)
        for part in found.tokenizers:
            present = {file for file in TOKENIZER if files(f"{part}/{file}")}
            if "tokenizer.json" not in present and not {"vocab.json", "merges.txt"} <= present:
                # transformers would make a tokenizer of two tokens, and say nothing.
                raise InputError(
                    f"{name} has no vocabulary: {part}/ needs vocab.json and merges.txt, or tokenizer.json."
                )
        return found

    @property
    def xl(self) -> bool:
        return self.text_encoder_2 is not None

    @property
    def encoders(self) -> tuple[str, ...]:
        return ("text_encoder", "text_encoder_2") if self.xl else ("text_encoder",)

    @property
    def tokenizers(self) -> tuple[str, ...]:
        return ("tokenizer", "tokenizer_2") if self.xl else ("tokenizer",)

    @property
    def weighted(self) -> tuple[str, ...]:
        """The parts that have weights."""
        return "unet", "vae", *self.encoders

    @property
    def factor(self) -> int:
        """Pixels a side to a latent cell."""
        return 2 ** (len(self.vae["block_out_channels"]) - 1)

    @property
    def size(self) -> tuple[int, int]:
        """The width and height that it was trained on."""
        cells = self.unet.get("sample_size") or 64
        height, width = cells if isinstance(cells, list) else (cells, cells)
        return width * self.factor, height * self.factor

    def size_for(self, pictures: tuple[int, int], resolution: int | None) -> tuple[int, int]:
        """The pictures' shape in whole cells, with a longer side of `resolution` or the checkpoint's own."""
        scale = (resolution or max(self.size)) / max(pictures) / self.factor
        width, height = (max(1, round(side * scale)) * self.factor for side in pictures)
        return width, height

    def _check(self, name: str) -> None:
        unet, prediction = self.unet, self.scheduler.get("prediction_type", "epsilon")
        if not all(isinstance(part.get("block_out_channels"), list) for part in (unet, self.vae)):
            raise InputError(f"{name} is damaged: the configs of its unet and vae need block_out_channels.")
        if unet.get("in_channels", 4) != self.vae.get("latent_channels", 4) * (1 + self.twin):
            raise unsupported(name, f"an inpainting or image-conditioned model ({unet.get('in_channels')} channels in)")
        if self.xl and unet.get("addition_embed_type") != "text_time":
            raise InputError(f"{name} has the two text encoders of SDXL, and a UNet that is not SDXL's.")
        for key in OTHER_INPUTS:
            if unet.get(key) and not (self.xl and key == "addition_embed_type"):
                raise unsupported(name, f"a model whose UNet needs more than a caption ({key})")
        if unet.get("cross_attention_dim") != sum(
            getattr(self, part).get("hidden_size", 512) for part in self.encoders
        ):
            raise InputError(f"The text encoder of {name} does not fit its UNet: their widths differ.")
        if prediction not in PREDICTIONS:
            raise unsupported(name, f"a model that predicts {prediction!r}, not noise or v")
        if not (
            {"beta_start", "beta_end", "beta_schedule"} <= self.scheduler.keys() or self.scheduler.get("trained_betas")
        ):
            # The defaults of diffusers are not those of Stable Diffusion.
            raise InputError(f"{SCHEDULER} of {name} needs beta_start, beta_end and beta_schedule.")


def unsupported(name: str, what: str) -> InputError:
    return InputError(
        f"{name} is {what}, which mvalign does not support. "
        "Use a checkpoint of SDXL or of Stable Diffusion 1.x, such as prompthero/openjourney-v4."
    )


def _classes(index: dict[str, Any], name: str) -> dict[str, str]:
    """Those of the parts that have weights, if the index is of a family that we take."""
    classes = {part: entry[-1] for part, entry in index.items() if isinstance(entry, list) and entry}
    wanted = XL_CLASSES if classes.get("text_encoder_2") else CLASSES
    if wanted.items() <= classes.items():
        return wanted
    pipeline = str(index.get("_class_name"))[:80]
    for mark, family in {"XL": "SDXL's refiner", "Flux": "Flux", "StableDiffusion3": "Stable Diffusion 3"}.items():
        if mark in pipeline:
            raise unsupported(name, f"{family} ({pipeline})")
    raise unsupported(name, f"a {pipeline}")


def index_of(*, xl: bool, twin: bool = False, zero_empty: bool = True) -> dict[str, Any]:
    """The `model_index.json` of a pipeline that we write."""
    index: dict[str, Any] = {"_class_name": f"StableDiffusion{'XL' * xl}{'InstructPix2Pix' * twin}Pipeline"}
    for part, kind in (XL_CLASSES if xl else CLASSES).items():
        index[part] = ["transformers" if part.startswith("text") else "diffusers", kind]
    index |= {"scheduler": ["diffusers", "DDIMScheduler"], "tokenizer": ["transformers", "CLIPTokenizer"]}
    if xl:
        return index | {"tokenizer_2": index["tokenizer"], "force_zeros_for_empty_prompt": zero_empty}
    return index | {"safety_checker": [None, None], "feature_extractor": [None, None], "requires_safety_checker": False}


def weight_files(files: Files, part: str, name: str) -> tuple[list[Path], str | None]:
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
