"""A miniature checkpoint as one file, under the names that Stability's own code gives its weights."""

import re

import torch
from safetensors.torch import load_file, save_file

RESNET = {"norm1": "in_layers.0", "conv1": "in_layers.2", "norm2": "out_layers.0", "conv2": "out_layers.3"}
RESNET |= {"time_emb_proj": "emb_layers.1", "conv_shortcut": "skip_connection"}
UNET = {
    r"^time_embedding.linear_1": "time_embed.0",
    r"^time_embedding.linear_2": "time_embed.2",
    r"^add_embedding.linear_1": "label_emb.0.0",
    r"^add_embedding.linear_2": "label_emb.0.2",
    r"^conv_in": "input_blocks.0.0",
    r"^conv_norm_out": "out.0",
    r"^conv_out": "out.2",
    r"^mid_block.attentions.0": "middle_block.1",
    r"^mid_block.resnets.(\d)": lambda m: f"middle_block.{2 * int(m[1])}",
    r"^down_blocks.(\d).downsamplers.0.conv": lambda m: f"input_blocks.{2 * int(m[1]) + 2}.0.op",
    r"^down_blocks.(\d).(\w+).0": lambda m: f"input_blocks.{2 * int(m[1]) + 1}.{int(m[2] == 'attentions')}",
    r"^up_blocks.(\d).(\w+).(\d)": lambda m: f"output_blocks.{2 * int(m[1]) + int(m[3])}.{int(m[2] == 'attentions')}",
}
"""For one layer a block."""
VAE = {
    "conv_norm_out": "norm_out",
    "conv_shortcut": "nin_shortcut",
    r"down_blocks.(\d).resnets": r"down.\1.block",
    r"down_blocks.(\d).downsamplers.0": r"down.\1.downsample",
    r"up_blocks.(\d).resnets": lambda m: f"up.{2 - int(m[1])}.block",
    r"up_blocks.(\d).upsamplers.0": lambda m: f"up.{2 - int(m[1])}.upsample",
    r"mid_block.resnets.(\d)": lambda m: f"mid.block_{int(m[1]) + 1}",
    "mid_block.attentions.0": "mid.attn_1",
    "group_norm": "norm",
    "to_out.0": "proj_out",
    "to_([qkv])": r"\1",
}
"""For three levels."""
OPEN_CLIP = {
    "embeddings.position_embedding.weight": "positional_embedding",
    "embeddings.token_embedding": "token_embedding",
    "final_layer_norm": "ln_final",
    "encoder.layers": "transformer.resblocks",
    "layer_norm": "ln_",
    "fc1": "c_fc",
    "fc2": "c_proj",
    "self_attn": "attn",
}


def renamed(key, rules):
    for old, new in rules.items():
        key = re.sub(old, new, key)
    return key


def write_single_file(folder, path):
    def part(name):
        weights = load_file(next((folder / name).glob("*.safetensors")))
        return {key.removeprefix("text_model."): value for key, value in weights.items()}

    xl, tensors = (folder / "text_encoder_2").exists(), {}
    for key, value in part("unet").items():
        key = renamed(key, RESNET) if "resnets" in key else key
        key = key.replace("up_blocks.0.upsamplers.0", f"output_blocks.1.{2 if xl else 1}")
        tensors[f"model.diffusion_model.{renamed(key, UNET)}"] = value
    for key, value in part("vae").items():
        tensors[f"first_stage_model.{renamed(key, VAE)}"] = value[..., None, None] if value.ndim == 2 else value
    for key, value in part("text_encoder").items():
        tensors[f"{'conditioner.embedders.0' if xl else 'cond_stage_model'}.transformer.text_model.{key}"] = value
    if xl:
        second = {renamed(key, OPEN_CLIP): value for key, value in part("text_encoder_2").items()}
        second["text_projection"] = second.pop("text_projection.weight").T.contiguous()
        for key in [key for key in second if "q_proj" in key]:
            three = [second.pop(key.replace("q_proj", f"{letter}_proj")) for letter in "qkv"]
            second[key.replace("q_proj.", "in_proj_")] = torch.cat(three)
        tensors |= {f"conditioner.embedders.1.model.{key}": value for key, value in second.items()}
    save_file(tensors, path)
    return path
