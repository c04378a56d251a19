"""Pairs of mixed sizes with instructions, from import to evaluation; and the flags of `edit`."""

import json
import shlex

import numpy as np
import pytest
import yaml
from PIL import Image

from mvalign import Editor, InputError
from mvalign.backbones.stable.backbone import Stable
from mvalign.backbones.stable.buckets import bucket
from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.pictures import save_picture
from mvalign.training.pairs import Buckets, Pairs, epoch_order
from tests.support.miniature import miniature_checkpoint
from tests.support.miniature_world import contrast
from tests.support.training import distance, run, stable, weights

SIZES = [(60, 30), (30, 60), (45, 45)]
BUCKETS = [(44, 24), (24, 44), (32, 32)]
INSTRUCTIONS = "swap the colour", "switch the lamp"


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    root = tmp_path_factory.mktemp("pairs")
    for number in range(18):
        for side, world in zip(("before", "after"), contrast(number).worlds, strict=True):
            picture = Image.fromarray(world.picture).resize(SIZES[number % 3], Image.Resampling.NEAREST)
            save_picture(picture, root / "set" / side / f"{number:02}.png")
        (root / f"set/after/{number:02}.txt").write_text(INSTRUCTIONS[number % 2])
    run(["import", root / "set", "--out", root / "data"])
    return root / "data"


@pytest.fixture
def encoded(monkeypatch):
    """The width and height of each batch that the VAE is given."""
    sizes, encode = [], Stable.encode

    def noting(self, pictures):
        sizes.append(pictures.shape[2:0:-1])
        return encode(self, pictures)

    monkeypatch.setattr(Stable, "encode", noting)
    return sizes


def test_buckets_keep_the_area_and_the_proportions():
    assert bucket((2000, 3000), (512, 512), 8) == (416, 640)
    assert bucket((1920, 1080), (1024, 1024), 8) == (1344, 768)
    assert bucket((10_000, 10), (512, 512), 8) == (1024, 256)
    assert bucket((1000, 1010), (512, 512), 8) == (512, 512)
    assert bucket((300, 200), (32, 20), 4) == (32, 20)


def test_an_epoch_takes_each_contrast_once_and_nearly_every_step_has_one_size():
    buckets = Buckets([(1, 1 + index % 3) for index in range(101)])
    epochs = [epoch_order(0, epoch, 101, buckets, 4) for epoch in range(4)]
    assert all(sorted(order) == list(range(101)) for order in epochs)
    steps = buckets.labels[np.concatenate(epochs)].reshape(-1, 4)
    assert (steps != steps[:, :1]).any(1).sum() <= 3 * len(epochs)
    assert (np.diff(steps[:, 0]) != 0).mean() > 0.5


def test_both_worlds_are_scaled_alike_and_nothing_is_cut(pairs):
    folder = ContrastFolder.open(pairs).in_buckets(lambda size: bucket(size, (32, 32), 4))
    assert folder.sizes == BUCKETS * 6
    for index in range(6):
        ours, theirs = ((a.picture != b.picture).any(-1) for a, b in (folder[index].worlds, contrast(index).worlds))
        expected = np.asarray(Image.fromarray(theirs).resize(folder.sizes[index]))
        assert (ours != expected).mean() < 0.08 and ours[expected].mean() > 0.85


def test_mixed_sizes_train_resume_preview_and_are_scored_by_instruction(pairs, encoded, cli, tmp_path):
    save_picture(Image.new("RGB", (50, 200), "green"), tmp_path / "mine/x.png")
    words = "--data", pairs, "batch=4", "optimizer.schedule=constant", "loss.seed=0.1", "loss.seed_steps=1"
    assert "3 buckets" in cli(*stable(tmp_path / "whole", *words, "--steps", 4)).err
    assert set(encoded) == set(BUCKETS)
    run(stable(tmp_path / "out", *words, "--steps", 2))
    own = f"log.pictures={tmp_path / 'mine'}", "log.prompt=add a hat", "log.review_every=4"
    run(stable(tmp_path / "out", *words, *own, "--steps", 4))
    assert distance(weights(tmp_path / "out"), weights(tmp_path / "whole")) == 0
    sheet = np.asarray(Image.open(tmp_path / "out/previews/step-000004.png"))
    assert (16, 64) in encoded and (sheet == (0, 128, 0)).all(-1).any()

    encoded.clear()
    Editor.load(tmp_path / "out").edit_prompt(np.zeros((200, 100, 3), np.uint8), None, INSTRUCTIONS[0])
    assert encoded == [(24, 44)]

    (tmp_path / "out/trained_on.txt").unlink()
    options = "--limit", 6, "--sample", 1, "--steps", 1, "--clip", "off", "--dino", "off", "--wandb", "off"
    result = cli("eval", "--model", tmp_path / "out", "--data", pairs, "--out", tmp_path / "eval", *options)
    assert result.code == 0 and "By instruction: twin" in result.out and "at their own sizes" in result.out
    metrics = json.loads((tmp_path / "eval/metrics.json").read_text())
    found = metrics["by_instruction"]["copy"]
    assert [(name, one["edits"]) for name, one in found.items()] == [(name, 3) for name in INSTRUCTIONS]
    assert np.mean([one["psnr"] for one in found.values()]) == pytest.approx(metrics["scores"]["copy"]["psnr"])
    assert INSTRUCTIONS[1] in (tmp_path / "eval/report.html").read_text(encoding="utf-8")


def test_pictures_that_share_one_caption_end_in_an_edit_that_asks_for_something(pairs, cli, tmp_path):
    run(["import", pairs.parent / "set/before", "--instruction", "a box", "--out", tmp_path / "data"])
    lone = Pairs(ContrastFolder.open(tmp_path / "data"), 0, 2)
    assert all(len({world.picture.shape for world in lone(step, 0).worlds}) == 1 for step in range(9))
    result = cli(*stable(tmp_path / "out", "--data", tmp_path / "data", "--steps", 1, "stable.lora_rank=2"))
    line = shlex.split(result.out.splitlines()[-1])[1:]
    assert line[-4:] == ["--source-prompt", "", "--prompt", "a box"] and cli(*line, "--steps", 1).code == 0


@pytest.fixture(scope="module")
def editor():
    return Editor.load(miniature_checkpoint(), "cpu")


def test_a_mask_confines_an_edit(cli, tmp_path):
    picture, mask = np.random.default_rng(0).integers(0, 256, (80, 40, 3), np.uint8), np.zeros((40, 20), np.uint8)
    mask[5:20, 4:10] = 255
    save_picture(picture, tmp_path / "x.png")
    Image.fromarray(mask).save(tmp_path / "mask.png")

    def edit(*words):
        prompts = "--source-prompt", "a box", "--prompt", "a hat", "--steps", 1, "--raw"
        assert cli("edit", "--model", miniature_checkpoint(), "--image", tmp_path / "x.png", *prompts, *words).code == 0
        return np.asarray(Image.open(tmp_path / "x.edited.png"))

    free, inside = edit(), mask.repeat(2, 0).repeat(2, 1)[..., None] > 0
    assert (free != picture).mean() > 0.9
    assert (edit("--mask", tmp_path / "mask.png") == np.where(inside, free, picture)).all()


def test_a_negative_prompt_takes_the_place_of_the_empty_one(editor):
    def edit(method, guidance, prompt, negative=None):
        settings = editor.settings(method, 2, guidance=guidance, raw=True, negative_prompt=negative)
        return np.asarray(editor.edit_prompt(contrast(0).worlds[0].picture, "a box", prompt, settings).image).astype(
            int
        )

    assert np.abs(edit("ddim", 5, "a hat", "a hat") - edit("ddim", 1, "a hat")).max() <= 1
    for method in "ddim", "replay", "offset":
        assert np.abs(edit(method, 5, "a box", "blurry") - edit(method, 5, "a box")).max() > 2


def test_what_a_model_cannot_do_is_explained(editor):
    picture = contrast(0).worlds[0].picture
    refusals = {
        "Only a twin takes --prompt alone": lambda: editor.edit_prompt(picture, None, "a hat"),
        "Give a --guidance over 1": lambda: editor.settings(guidance=1, negative_prompt="blurry"),
        "picture's proportions": lambda: editor.edit_prompt(picture, "a", "b", mask=np.ones((8, 16), bool)),
        "no white pixel": lambda: editor.edit_prompt(picture, "a", "b", mask=np.zeros((8, 8), bool)),
        "trained with LoRA": lambda: Editor.load(lora_scale=0.5),
        "takes a number": lambda: Editor.load(lora_scale=float("nan")),
    }
    for message, ask in refusals.items():
        with pytest.raises(InputError, match=message):
            ask()


@pytest.mark.parametrize(
    ("words", "guidance"),
    [((), 1), (("loss.cross_world=0",), 3), (("edit.guidance=2",), 2), (("--config", "paper"), 7.5)],
)
def test_a_model_that_trains_across_worlds_edits_without_guidance(words, guidance, pairs, cli):
    result = cli("train", "--base", miniature_checkpoint(), "--data", pairs, "--dry-run", *words)
    assert yaml.safe_load(result.out)["edit"]["guidance"] == guidance
