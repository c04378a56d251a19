"""The terms of Eq. 12 on the UNet, and what they cost."""

import weakref
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace

import pytest
import torch
from safetensors.torch import save_file
from torch.utils._python_dispatch import TorchDispatchMode

from mvalign import InputError
from mvalign.backbones import builder_for
from mvalign.config import LossConfig
from mvalign.contrasts.prompt import Prompt
from mvalign.contrasts.training_data import TrainingData
from mvalign.diffusion import samplers
from mvalign.pretrained import clip
from mvalign.training.batches import encode
from mvalign.training.config import Config
from tests.support.miniature import miniature_checkpoint, miniature_clip
from tests.support.tasks import task_of
from tests.support.training import contrasts

TERMS = ("denoising", "seed", "structure", "text", "subspace", "cross_world")


class Bench:
    def __init__(self, rank):
        settings = {"base": str(miniature_checkpoint()), "precision": "fp32", "stable": {"lora_rank": rank}}
        self.config = Config.model_validate(settings | {"draw": {"unconditional": 0, "cross_world": 0.5}})
        self.data = TrainingData.from_folder(str(contrasts()), {})
        self.backbone = builder_for(self.config).create(self.data, torch.device("cpu"))
        self.unet, self.clip = self.backbone.network.unet, clip.load_clip(miniature_clip())

    def task(self, **loss):
        nothing = {"denoising": 0, "structure": 0, "structure_gamma": 0, "subspace_layers": ["mid_block"]}
        config = self.config.model_copy(update={"loss": LossConfig(**nothing | {"seed_steps": 2} | loss)})
        if loss.keys() == {"cross_world"}:
            config = config.model_copy(update={"draw": config.draw.model_copy(update={"cross_world": 1})})
        return task_of(self.backbone, self.data, config, clip=self.clip)

    def batch(self, task):
        return encode([task.examples(0, 0), task.examples(0, 1)], self.backbone)

    def gradient(self, **loss):
        self.unet.zero_grad()
        sum(term.share() for term in self.task(**loss).terms(self.backbone.network, 0, range(2)).values()).backward()
        return torch.cat([p.grad.flatten() for p in self.unet.parameters() if p.grad is not None])


@pytest.fixture(scope="module")
def bench():
    return Bench(0)


@pytest.fixture(scope="module")
def lora():
    return Bench(2)


@pytest.mark.parametrize("term", TERMS)
def test_the_gradient_of_each_term_reaches_the_unet_and_nothing_frozen(term, bench, lora):
    for each in bench, lora:
        assert 0 < each.gradient(**{term: 1}).norm() < torch.inf
        frozen = each.backbone.codec.vae, each.backbone.conditioner.encoder.model, each.clip.model
        assert all(p.grad is None for model in frozen for p in model.parameters())
    assert all("lora_" in name for name, p in lora.unet.named_parameters() if p.grad is not None)


def test_checkpointing_changes_no_gradient_even_with_hooks_inside_it(bench):
    loss = dict.fromkeys(TERMS, 1) | {"subspace_layers": ["down_blocks.0.resnets.0", "mid_block"]}
    bench.unet.enable_gradient_checkpointing()
    recomputed = bench.gradient(**loss)
    bench.unet.disable_gradient_checkpointing()
    torch.testing.assert_close(recomputed, bench.gradient(**loss))


@contextmanager
def counted(**modules):
    calls = Counter()
    hooks = [m.register_forward_pre_hook(lambda *_, name=name: calls.update([name])) for name, m in modules.items()]
    yield calls
    for hook in hooks:
        hook.remove()


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ({}, {"unet": 1}),
        ({"structure": 1, "subspace": 1}, {"unet": 1}),
        ({"seed": 1}, {"unet": 1 + 2 * 2}),
        ({"text": 1}, {"unet": 1, "decoder": 2, "clip": 1}),
    ],
)
def test_a_term_costs_nothing_at_weight_0_and_the_encoders_run_once(loss, expected, bench):
    bench.gradient(denoising=1)
    vae, text = bench.backbone.codec.vae, bench.backbone.conditioner.encoder.model
    with counted(
        unet=bench.unet, encoder=vae.encoder, decoder=vae.decoder, text=text, clip=bench.clip.model.visual
    ) as calls:
        bench.gradient(denoising=1, **loss)
    assert calls == expected


class Peak(TorchDispatchMode):
    """The most bytes that the tensors made in here hold at one time."""

    def __init__(self):
        super().__init__()
        self.alive, self.peak = {}, 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        for tensor in result if isinstance(result, tuple) else [result]:
            if isinstance(tensor, torch.Tensor) and id(storage := tensor.untyped_storage()) not in self.alive:
                self.alive[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.alive.pop, id(storage))
                self.peak = max(self.peak, sum(self.alive.values()))
        return result


@pytest.mark.parametrize("term", ["seed", "unrolled"])
def test_the_memory_of_a_term_that_inverts_does_not_grow_with_its_steps(term, lora, monkeypatch):
    def peak(steps):
        with Peak() as found:
            lora.gradient(**{term: 1, f"{term}_steps": steps})
        return found.peak

    few = peak(2)
    assert peak(6) < 1.05 * few
    monkeypatch.setattr(samplers, "checkpoint", lambda function, *arguments, **_: function(*arguments))
    assert peak(6) > 1.5 * few


def test_the_text_term_is_clips_distance_of_the_counterfactual_from_its_own_caption(bench):
    import open_clip
    from open_clip.transform import PreprocessCfg, image_transform_v2

    task = bench.task(text=1)
    batch, model = bench.batch(task), bench.clip.model
    prepare = image_transform_v2(PreprocessCfg(**model.visual.preprocess_cfg), is_train=False)
    seen = model.encode_image(prepare(((bench.backbone.codec.decode(batch.clean[:, 1]) + 1) / 2).clamp(0, 1)))
    said = [
        bench.backbone.conditioner.captions(Prompt(task.examples.pairs(0, place).worlds[1].state)) for place in (0, 1)
    ]
    expected = 1 - torch.cosine_similarity(seen, model.encode_text(open_clip.tokenize(said)))
    torch.testing.assert_close(task.objective._text_consistency(batch.clean, batch), expected)
    dropped = replace(batch, prompts=[(Prompt(), Prompt()), batch.prompts[1]])
    torch.testing.assert_close(task.objective._text_consistency(batch.clean, dropped), expected * torch.tensor([0, 1]))
    assert not model.training


def test_clip_never_runs_on_random_weights(hub, tmp_path):
    hub.folders[clip.OPENAI] = tmp_path
    (tmp_path / clip.CONFIG).write_bytes((miniature_clip() / clip.CONFIG).read_bytes())
    with pytest.raises(InputError, match="CLIP's weights are missing"):
        clip.load_clip()
    save_file({"logit_scale": torch.ones([])}, tmp_path / clip.WEIGHTS)
    with pytest.raises(InputError, match="do not fit"):
        clip.load_clip(tmp_path)


def test_the_mask_of_l2_leaves_out_the_cells_that_change(bench):
    masked, plain = bench.task(structure=1, structure_mask="unchanged"), bench.task(structure=1)
    batch = bench.batch(plain)

    def l2(task, batch):
        return task.objective(task.network, batch, range(2))["structure"].values

    assert (l2(masked, batch) > 0).all() and (l2(masked, batch) < l2(plain, batch)).all()
    assert not l2(masked, replace(batch, changed=torch.ones_like(batch.changed))).any()


def test_the_subspace_is_that_of_the_named_layers(bench):
    def term(*layers):
        task = bench.task(subspace=1, subspace_layers=layers)
        return task.terms(task.network, 0, range(2))["subspace"].values

    assert not term("time_embedding").any()
    torch.testing.assert_close(2 * term("mid_block", "up_blocks.1"), term("mid_block") + term("up_blocks.1"))
    with pytest.raises(InputError, match="Did you mean mid_block"):
        term("midblock")


def test_caption_dropout_takes_both_captions_of_a_pair_as_often_as_asked(bench):
    shares = bench.config.draw.model_copy(update={"unconditional": 0.3})
    examples = replace(bench.task(denoising=1).examples, shares=shares)
    batch = encode([examples(0, place) for place in range(200)], bench.backbone)
    empty = (batch.condition == bench.backbone.condition([Prompt(caption="")])).flatten(2).all(2)
    assert (empty[:, 0] == empty[:, 1]).all() and 0.2 < empty.float().mean() < 0.4
