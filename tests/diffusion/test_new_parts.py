"""The recipes for a new codec, a new head and a whole new backbone: each is one entry in a table.

The backbone is unlike the others: it has latents, a condition of two tensors, and a schedule that loses variance.
"""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from mvalign import Editor
from mvalign.backbones import BACKBONES
from mvalign.backbones.backbone import Backbone
from mvalign.backbones.builder import Builder
from mvalign.backbones.codecs import Codec
from mvalign.backbones.conditioners import Conditioner
from mvalign.backbones.heads.plain import Head
from mvalign.backbones.pocket.backbone import CODECS, HEADS
from mvalign.config import Section
from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.tensors import flat, paired
from mvalign.evaluation import Testbed, evaluate
from mvalign.networks.protocol import Output
from mvalign.networks.weights import restore, save_network, stored_network
from tests.support import duel
from tests.support.miniature_world import contrast
from tests.support.training import logged, pocket


class FlowOptions(Section):
    """Its section of the config."""

    width: int = 48


class FlowSpec(FlowOptions):
    """Its `unet/config.json`."""

    size: tuple[int, int]


class FlowNetwork(nn.Module):
    def __init__(self, spec, variables):
        super().__init__()
        self.places = nn.Parameter(torch.randn(spec.width, spec.size[1] // 2, spec.size[0] // 2))
        self.context = nn.Linear(3 * variables + 1, 2 * spec.width)
        self.gather = nn.Conv2d(12, spec.width, 1)
        self.body = nn.Sequential(nn.SiLU(), nn.Conv2d(spec.width, spec.width, 1), nn.SiLU())
        self.head = nn.Conv2d(spec.width, 13, 1)

    def forward(self, noisy, t, condition, twin=None):
        sigma = ((t + 1) / 1000)[:, None, None, None]
        picture, change = (1 - sigma) * noisy, torch.zeros_like(condition["values"])
        if twin:
            picture = torch.where(twin.shown[:, None, None, None], twin.latent, picture)
            change = twin.shown[:, None] * (condition["values"] - twin.condition["values"]).abs()
        context = self.context(torch.cat([condition["values"], condition["told"], change, sigma.flatten(1)], 1))
        scale, shift = context[..., None, None].chunk(2, 1)
        clean, mask = self.head(self.body(self.gather(picture) + scale * self.places + shift)).split([12, 1], 1)
        return Output(clean, 4 * mask)


class Cells(Codec):
    channels, factor, lossy = 12, 2, True

    def encode(self, pictures, device):
        return F.pixel_unshuffle(super().encode(pictures, device), 2)

    def decode(self, latents):
        return F.pixel_shuffle(latents, 2)


class Tinting(Head):
    """It has a layer of its own, which adds one colour to the whole prediction."""

    def __init__(self, context):
        self.tint = nn.Linear(context, 3)
        nn.init.zeros_(self.tint.weight)

    def layers(self):
        return {"tint": self.tint}

    def refine(self, output, reference, *, mask_only=False):
        _, context = output.features
        return output._replace(value=output.value + self.tint(context)[..., None, None])

    def errors(self, output, truth, area_power):
        tinted = paired(self.refine(flat(output), truth.reference))
        return super().errors(tinted, truth, area_power) | {"tint": (0.1, (tinted.value - output.value).std((2, 3, 4)))}


class Signs(Conditioner):
    def __init__(self, causal):
        self.causal = causal

    def __call__(self, prompts):
        codes = torch.tensor(np.stack([self.causal.encode(prompt.state) for prompt in prompts]))
        return {"values": (2.0 * codes - 1) * (codes >= 0), "told": (codes >= 0).float()}


class Flow(Backbone):
    def __init__(self, spec, causal, device):
        self.spec = spec
        sigma = torch.linspace(0, 1, 1001).roll(-1)
        network = FlowNetwork(spec, len(causal.names)).to(device)
        super().__init__(
            Cells(), Signs(causal), network, Head(), Schedule((1 - sigma) ** 2, "clean", sigma**2), spec.size
        )

    def optimizer(self, config):
        return torch.optim.AdamW(self.network.parameters(), config.lr)

    def save(self, folder):
        save_network(folder / "unet", self.network, self.spec, half=False)


class FlowBuilder(Builder):
    Options = FlowOptions

    def create(self, data, device):
        return Flow(FlowSpec(width=self.options.width, size=data.train.size), data.train.causal, device)

    @staticmethod
    def load(folder, causal, device, trained=None):
        with stored_network(folder / "unet", FlowSpec) as (spec, weights):
            flow = Flow(spec, causal, device)
            flow.network.load_state_dict(weights)
        restore(flow.network, trained or {}, folder)
        return flow


@pytest.fixture(autouse=True)
def one_entry_in_the_table(monkeypatch):
    monkeypatch.setitem(BACKBONES, "flow", FlowBuilder)
    monkeypatch.setitem(CODECS, "cells", Cells())
    monkeypatch.setitem(HEADS, "tinting", lambda spec, _palette: Tinting(spec.architecture.context))


@pytest.mark.parametrize(("word", "term"), [("pocket.codec=cells", "twin_picture"), ("pocket.head=tinting", "tint")])
def test_a_new_part_trains_is_stored_and_edits_by_every_method(word, term, cli, tmp_path):
    trained = cli(*pocket(tmp_path / "out", "--steps", 3, "reader.steps=0", "draw.twin=0.9", "pocket.palette=0", word))
    assert trained.code == 0, trained.err
    assert max(logged(tmp_path / "out", f"denoiser/{term}").values()) > 0
    editor, (factual, truth) = Editor.load(tmp_path / "out"), contrast(0).worlds
    for method in editor.methods:
        edit = editor.edit(factual.picture, truth.state, factual.state, method, 2, raw=True)
        assert np.asarray(edit.image).shape == factual.picture.shape
    if term == "tint":
        assert editor.model.head.tint.weight.any()
        before = editor.edit(factual.picture, truth.state, factual.state, raw=True).image
        editor.model.head.tint.bias += 0.5
        assert editor.edit(factual.picture, truth.state, factual.state, raw=True).image != before
    else:
        assert editor.backbone.encode(factual.picture[None]).shape == (1, 12, 16, 16)


def test_it_trains_edits_and_is_evaluated(cli, tmp_path):
    data, out = duel.write(tmp_path / "data", duel.Duels(range(60))), tmp_path / "model"
    words = "backbone=flow", "flow.width=32", "lr=0.02", "reader.steps=0", "precision=fp32", "wandb=off"
    words += (
        "loss={seed: 0.01, seed_steps: 1, structure_gamma: 0, cross_world: 0.1}",
        "edit={ddim_steps: 4, replay_steps: 4, order: 2}",
    )
    trained = cli("train", "--data", data, "--out", out, "--steps", 200, *words)
    assert trained.code == 0, trained.err
    for term in "denoising", "structure", "seed", "cross_world", "twin_picture", "twin_mask":
        assert max(logged(out, f"denoiser/{term}").values()) > 0

    editor, (factual, truth) = Editor.load(out), duel.contrast(1000).worlds
    assert (editor.describe()["backbone"], editor.backbone.spec.width) == ("flow", 32)
    edit = editor.edit(factual.picture, set=truth.state, given=factual.state)
    assert np.array_equal(edit.mask, (factual.picture != truth.picture).any(-1))
    guided = editor.edit(factual.picture, set=truth.state, given=factual.state, method="ddim", guidance=2)
    assert guided.mask.any()

    testbed = Testbed(duel.Duels(range(1000, 1020)), "duels")
    metrics = evaluate(editor, testbed, methods=["all"], sample=4, judge_steps=0, clip="off", dino="off").metrics
    assert {"twin", "offset", "replay", "ddim"} <= metrics["scores"].keys()
    assert (metrics["scores"]["twin"]["landed"], metrics["scores"]["twin"]["kept"]) == (1, 1)
    assert metrics["references"]["vae"]["psnr"] == 60
    assert metrics["table4"]["scores"]["Algorithm 2"]["exogenous_distance"] > 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["backbone=flwo"], "Did you mean flow"),
        (["backbone=flow", "flow.widht=3"], "Did you mean flow.width"),
        (["flow.width=3"], "The flow keys do not apply to the pocket backbone"),
        (["backbone=flow", "pocket.half=true"], "The pocket keys do not apply to the flow backbone"),
    ],
)
def test_its_keys_are_checked_like_any_other(words, message, cli, tmp_path):
    result = cli("train", "--out", tmp_path / "out", *words)
    assert result.code == 2 and message in result.err
