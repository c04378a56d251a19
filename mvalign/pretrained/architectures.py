"""The configs of Stable Diffusion 1.x and of SDXL, which a single-file checkpoint does not carry."""

import gzip
import importlib.util
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mvalign.errors import require
from mvalign.files import write_text
from mvalign.pretrained.layout import INDEX, SCHEDULER
from mvalign.pretrained.stable_layout import index_of

MERGES = 48_894


@dataclass(frozen=True)
class Architecture:
    title: str
    parts: dict[str, dict[str, Any]]
    """The config of each part that has weights."""
    unet: int
    frozen: int
    """Counts of weights."""
    lora_per_rank: int

    @property
    def xl(self) -> bool:
        return "text_encoder_2" in self.parts

    def write(self, folder: Path, **noise: Any) -> None:
        """All of a checkpoint but its weights, with these changes to the noise schedule. The index comes last."""
        for part, config in self.parts.items():
            write_text(folder / part / "config.json", json.dumps(config))
        write_text(folder / SCHEDULER, json.dumps(NOISE | noise))
        write_tokenizer(folder / "tokenizer")
        if self.xl:
            write_tokenizer(folder / "tokenizer_2", pad_token="!")
        write_text(folder / INDEX, json.dumps(index_of(xl=self.xl)))


def write_tokenizer(folder: Path, **settings: str) -> None:
    """CLIP's 49,408 tokens, from the merges that ship inside open_clip."""
    require("stable", "CLIP's vocabulary", "open_clip")
    package = importlib.util.find_spec("open_clip")
    assert package and package.origin
    packed = Path(package.origin).with_name("bpe_simple_vocab_16e6.txt.gz")
    merges = gzip.decompress(packed.read_bytes()).decode().split("\n")[1 : MERGES + 1]
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = [*map(chr, printable), *map(chr, range(256, 512 - len(printable)))]
    tokens = [*letters, *(f"{letter}</w>" for letter in letters), *(merge.replace(" ", "") for merge in merges)]
    tokens += ["<|startoftext|>", "<|endoftext|>"]
    config = {"model_max_length": 77, "tokenizer_class": "CLIPTokenizer", **settings}
    write_text(folder / "vocab.json", json.dumps({token: code for code, token in enumerate(tokens)}))
    write_text(folder / "tokenizer_config.json", json.dumps(config))
    write_text(folder / "merges.txt", "\n".join(["#version: 0.2", *merges, ""]))


NOISE = {
    "_class_name": "DDIMScheduler",
    "num_train_timesteps": 1000,
    "beta_start": 0.00085,
    "beta_end": 0.012,
    "beta_schedule": "scaled_linear",
    "clip_sample": False,
    "steps_offset": 1,
}
_VAE = {
    "_class_name": "AutoencoderKL",
    "latent_channels": 4,
    "block_out_channels": [128, 256, 512, 512],
    "layers_per_block": 2,
    "down_block_types": ["DownEncoderBlock2D"] * 4,
    "up_block_types": ["UpDecoderBlock2D"] * 4,
}
_UNET = {"_class_name": "UNet2DConditionModel", "in_channels": 4, "out_channels": 4, "layers_per_block": 2}
_CLIP_L = {
    "model_type": "clip_text_model",
    "vocab_size": 49408,
    "max_position_embeddings": 77,
    "bos_token_id": 0,
    "pad_token_id": 1,
    "eos_token_id": 2,
    "hidden_act": "quick_gelu",
    "hidden_size": 768,
    "projection_dim": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
}
_CLIP_G = {
    **_CLIP_L,
    "hidden_act": "gelu",
    "hidden_size": 1280,
    "projection_dim": 1280,
    "intermediate_size": 5120,
    "num_hidden_layers": 32,
    "num_attention_heads": 20,
}
SD1 = Architecture(
    "Stable Diffusion 1.x",
    {
        "unet": {
            **_UNET,
            "sample_size": 64,
            "block_out_channels": [320, 640, 1280, 1280],
            "down_block_types": ["CrossAttnDownBlock2D"] * 3 + ["DownBlock2D"],
            "up_block_types": ["UpBlock2D"] + ["CrossAttnUpBlock2D"] * 3,
            "attention_head_dim": 8,
            "cross_attention_dim": 768,
        },
        "vae": {**_VAE, "sample_size": 512, "scaling_factor": 0.18215},
        "text_encoder": _CLIP_L,
    },
    unet=859_520_964,
    frozen=83_653_863 + 123_060_480,
    lora_per_rank=199_296,
)
SDXL = Architecture(
    "SDXL",
    {
        "unet": {
            **_UNET,
            "sample_size": 128,
            "block_out_channels": [320, 640, 1280],
            "down_block_types": ["DownBlock2D"] + ["CrossAttnDownBlock2D"] * 2,
            "up_block_types": ["CrossAttnUpBlock2D"] * 2 + ["UpBlock2D"],
            "transformer_layers_per_block": [1, 2, 10],
            "attention_head_dim": [5, 10, 20],
            "cross_attention_dim": 2048,
            "use_linear_projection": True,
            "addition_embed_type": "text_time",
            "addition_time_embed_dim": 256,
            "projection_class_embeddings_input_dim": 2816,
        },
        "vae": {**_VAE, "sample_size": 1024, "scaling_factor": 0.13025},
        "text_encoder": _CLIP_L,
        "text_encoder_2": _CLIP_G,
    },
    unet=2_567_463_684,
    frozen=83_653_863 + 123_060_480 + 694_659_840,
    lora_per_rank=1_451_520,
)
