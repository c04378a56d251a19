"""Which checkpoints of Stable Diffusion we take, by their configs. No torch here."""

import re
from dataclasses import dataclass
from typing import Any

from mvalign.errors import InputError
from mvalign.pretrained.layout import (
    INDEX,
    SCHEDULER,
    TOKENIZER,
    TWIN,
    Files,
    Layout,
    classes_of,
    config_of,
    unsupported,
)

CLASSES = {"unet": "UNet2DConditionModel", "vae": "AutoencoderKL", "text_encoder": "CLIPTextModel"}
XL_CLASSES = CLASSES | {"text_encoder_2": "CLIPTextModelWithProjection"}
OTHER_INPUTS = "addition_embed_type", "class_embed_type", "num_class_embeds", "time_cond_proj_dim", "encoder_hid_dim"


@dataclass(frozen=True, kw_only=True)
class StableLayout(Layout):
    vae: dict[str, Any]
    text_encoder: dict[str, Any]
    text_encoder_2: dict[str, Any] | None = None
    """SDXL's."""
    zero_empty: bool = False
    """Whether the empty caption is encoded as zeros."""
    twin: bool = False
    """Whether it is a twin of ours, whose UNet also takes the factual latent."""

    @staticmethod
    def read(files: Files, name: str) -> "StableLayout":
        index = config_of(files, INDEX, name)
        parts: dict[str, Any] = {part: config_of(files, f"{part}/config.json", name) for part in _classes(index, name)}
        zero_empty = "text_encoder_2" in parts and bool(index.get("force_zeros_for_empty_prompt", True))
        twin = "Pix2Pix" in str(index.get("_class_name")) and bool(files(TWIN))
        found = StableLayout(**parts, scheduler=config_of(files, SCHEDULER, name), zero_empty=zero_empty, twin=twin)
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
        return "unet", "vae", *self.encoders

    @property
    def factor(self) -> int:
        return 2 ** (len(self.vae["block_out_channels"]) - 1)

    @property
    def size(self) -> tuple[int, int]:
        # Early checkpoints record half their size, and diffusers corrects that.
        early = re.match(r"0\.[0-8]\.", str(self.unet.get("_diffusers_version")))
        cells = self.unet.get("sample_size") or 64
        if early and isinstance(cells, int):
            cells = max(cells, 64)
        return self.in_pixels(cells)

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
        if prediction not in ("epsilon", "v_prediction"):
            raise unsupported(name, f"a model that predicts {prediction!r}, not noise or v")
        if self.vae.get("latents_mean") or self.vae.get("latents_std"):
            raise unsupported(name, "a model whose VAE shifts its latents (latents_mean, latents_std)")
        self.check_scheduler(name)


def _classes(index: dict[str, Any], name: str) -> dict[str, str]:
    """Those of the parts that have weights, if the index is of a family that we take."""
    classes = classes_of(index)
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
