"""Our figures against other people's implementations."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from pytest import approx
from safetensors.torch import load_file, save_file
from skimage.metrics import peak_signal_noise_ratio
from torchmetrics.functional.image import structural_similarity_index_measure

from mvalign import InputError
from mvalign.contrasts.captions import caption
from mvalign.evaluation import evaluate, similarity, truth
from mvalign.game import GameContrasts
from mvalign.pretrained.clip import WEIGHTS
from tests.support import duel
from tests.support.miniature import miniature_clip, write_tokenizer


def pairs():
    random = np.random.default_rng(0)
    yield [world.picture for world in GameContrasts(1, do={"shield": 1})[0].worlds]
    yield random.integers(0, 256, (2, 23, 40, 3), dtype=np.uint8)
    yield np.full((11, 11, 3), 255, np.uint8), np.full((11, 11, 3), 250, np.uint8)


@pytest.mark.parametrize("pair", list(pairs()), ids=["game", "noise", "flat"])
def test_psnr_and_ssim_agree_with_other_libraries(pair):
    tensors = (similarity.unit(picture).double() for picture in pair)
    _, everywhere = structural_similarity_index_measure(*tensors, data_range=1.0, return_full_image=True)
    assert similarity.ssim(*pair) == approx(everywhere[..., 5:-5, 5:-5].mean().item(), abs=1e-6)
    assert truth.psnr(*pair) == approx(peak_signal_noise_ratio(*pair), abs=1e-4)


def test_equal_pictures_have_finite_scores_and_small_ones_no_ssim():
    black = np.zeros((16, 16, 3), np.uint8)
    assert (truth.psnr(black, black), similarity.ssim(black, black)) == (60, 1)
    assert similarity.ssim(black[:10], black[:10] + 1) is None


@pytest.mark.parametrize(("drawn", "landed", "clean"), [(50, False, 0), (51, True, 0), (83, True, 0), (84, True, 1)])
def test_a_cross_fade_lands_beyond_halfway_and_is_clean_only_near_the_truth(drawn, landed, clean):
    factual, edit, true = (np.pad(np.full((2, 2, 3), v, np.uint8), ((0, 2), (0, 0), (0, 0))) for v in (0, drawn, 100))
    edit[3, 0, 2] = 1
    score = truth.score(factual, edit, true)
    assert (score.changed, score.landed, score.clean, score.kept) == (4, landed, clean, 0.75)
    assert truth.score(factual, edit, true, tolerance=1).kept == 1


@pytest.fixture
def clip(tmp_path):
    """The miniature, whose cosines are negative and would all score 0, with its text tower turned round."""
    folder = shutil.copytree(miniature_clip(), tmp_path / "clip")
    weights = load_file(miniature_clip() / WEIGHTS)
    save_file(weights | {"text_projection": -weights["text_projection"]}, folder / WEIGHTS)
    return folder


def in_transformers(folder):
    """The same weights in `CLIPModel`, whose names differ and whose attention has three matrices for one."""
    from transformers import CLIPConfig, CLIPModel

    tower = {"hidden_size": 16, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    vision = tower | {"image_size": 32, "patch_size": 8}
    model = CLIPModel(CLIPConfig(text_config=tower, vision_config=vision, projection_dim=16)).eval()
    theirs = load_file(folder / WEIGHTS)
    weights = {
        "logit_scale": theirs["logit_scale"],
        "text_projection.weight": theirs["text_projection"].T,
        "visual_projection.weight": theirs["visual.proj"].T,
        "text_model.embeddings.token_embedding.weight": theirs["token_embedding.weight"],
        "text_model.embeddings.position_embedding.weight": theirs["positional_embedding"],
        "vision_model.embeddings.class_embedding": theirs["visual.class_embedding"],
        "vision_model.embeddings.patch_embedding.weight": theirs["visual.conv1.weight"],
        "vision_model.embeddings.position_embedding.weight": theirs["visual.positional_embedding"],
    }
    names = {
        "text_model.final_layer_norm": "ln_final",
        "vision_model.pre_layrnorm": "visual.ln_pre",
        "vision_model.post_layernorm": "visual.ln_post",
    }
    parts = {"layer_norm1": "ln_1", "layer_norm2": "ln_2", "mlp.fc1": "mlp.c_fc", "mlp.fc2": "mlp.c_proj"}
    for new, old in ("text_model", "transformer"), ("vision_model", "visual.transformer"):
        new, old = f"{new}.encoder.layers.0", f"{old}.resblocks.0"
        names |= {f"{new}.{a}": f"{old}.{b}" for a, b in (parts | {"self_attn.out_proj": "attn.out_proj"}).items()}
        for kind in "weight", "bias":
            thirds = zip("qkv", theirs[f"{old}.attn.in_proj_{kind}"].chunk(3), strict=True)
            weights |= {f"{new}.self_attn.{letter}_proj.{kind}": third for letter, third in thirds}
    weights |= {f"{new}.{kind}": theirs[f"{old}.{kind}"] for new, old in names.items() for kind in ("weight", "bias")}
    model.load_state_dict(weights)
    return model


@torch.no_grad()
def test_the_clip_rows_agree_with_transformers_on_the_same_weights(tmp_path, clip):
    from transformers import CLIPImageProcessor, CLIPTokenizer

    def faded(picture, factual, target):
        return duel.perfect(picture, factual, target) // 2

    write_tokenizer(tmp_path)
    model, tokenizer = in_transformers(clip), CLIPTokenizer.from_pretrained(tmp_path)
    processor = CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    source, rows = duel.Duels(range(4)), []
    for first, second in (contrast.worlds for contrast in source):
        pictures = [first.picture, *(faded(first.picture, first.state, world.state) for world in (second, first))]
        texts = tokenizer(
            [caption(w.state, causal=duel.DUEL) for w in (first, second)], padding=True, return_tensors="pt"
        )
        output = model(**texts, **processor(list(map(Image.fromarray, pictures)), return_tensors="pt"))
        scores, seen = 100 * (output.image_embeds @ output.text_embeds.T).clamp(min=0), output.image_embeds
        rows.append([scores[1, 1], scores[2, 0], (scores[0, 0] + scores[1, 1]) / 2, 100 * seen[0] @ seen[1]])
    found = evaluate(faded, source, clip=str(clip)).metrics["table4"]["scores"]["faded"]
    ours = [found["clip_transfer"], found["reconstruction_clip"], found["clip_image_text"]]
    expected = torch.tensor(rows).mean(0).tolist()
    assert [*ours, 100 * found["clip_image_image"]] == approx(expected, abs=0.1)
    assert min(expected) > 1


@torch.no_grad()
def test_dino_is_the_cosine_of_its_class_tokens_and_never_runs_on_missing_weights(tmp_path):
    from transformers import BitImageProcessor, Dinov2Config, Dinov2Model
    from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

    torch.manual_seed(0)
    model = Dinov2Model(Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, initializer_range=0.3))
    model.eval().save_pretrained(tmp_path)
    normal = {"image_mean": IMAGENET_DEFAULT_MEAN, "image_std": IMAGENET_DEFAULT_STD}
    processor, source = BitImageProcessor(size={"shortest_edge": 224}, **normal), duel.Duels([2])
    factual, truth = (world.picture for world in source[0].worlds)
    tokens = model(**processor([factual, 255 - truth], return_tensors="pt")).last_hidden_state
    expected = torch.cosine_similarity(*tokens[:, 0], dim=0).item()

    def negative(picture, factual, target):  # Far from the input, or the cosine is 1 to within rounding.
        return 255 - duel.perfect(picture, factual, target)

    scores = evaluate(negative, source, dino=str(tmp_path)).metrics["table4"]["scores"]
    assert 1 - scores["negative"]["dino_image_image"] == approx(1 - expected, rel=0.01)
    assert scores["copy"]["dino_image_image"] == approx(1)

    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"num_hidden_layers": 2}))
    with pytest.raises(InputError, match="of the weights of DINOv2"):
        evaluate(duel.perfect, source, dino=str(tmp_path))
