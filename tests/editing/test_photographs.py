"""Pictures that are too large for the denoiser get a retoucher, which keeps their detail at any size."""

import json
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image

from mvalign import Editor, InputError, Prompt
from mvalign.backbones import builder_for
from mvalign.backbones.heads.transform_examples import PixelLabeller
from mvalign.contrasts.contrast import Contrast, World
from mvalign.contrasts.simulation import Simulator
from mvalign.contrasts.training_data import TrainingData
from mvalign.evaluation import evaluate
from mvalign.evaluation.similarity import detail
from mvalign.evaluation.truth import score
from mvalign.evaluation.verdict import verdicts
from mvalign.networks.pixel_transform import PixelTransform, _sampled
from mvalign.networks.retoucher import SCALE
from mvalign.training.config_file import load_config
from mvalign.training.editor_task import EditorTask
from mvalign.training.run import train
from tests.support.lamps import draw, lamps

SMALL = [
    "retoucher.architecture={glance: 32, channels: [8, 8, 8], context: 32, landmarks: 1, shapes: 8, width: 32}",
    "pocket.architecture={patch: 8, channels: [8, 8], blocks: [1, 1, 1], context: 8}",
    "reader.architecture={patch: 8, channels: [16, 16], blocks: [1, 1]}",
    *("retoucher.enabled=true", "retoucher.pixels=256", "retoucher.batch=4", "reader.batch=4", "wandb=off"),
]
LEFT = {"aim": -0.6, "shade": "white", "Has moth": True}
RIGHT = LEFT | {"aim": 0.5}


@pytest.fixture(scope="module")
def data():
    return TrainingData.from_simulator(Simulator(lamps))


@pytest.fixture(scope="module")
def lamp(data, tmp_path_factory):
    steps = "steps=1", "retoucher.steps=450", "reader.steps=150", "log.review_every=450"
    config = load_config(None, [*SMALL, *steps, "precision=fp32"])  # So small a network is quicker without bf16.
    return Editor.load(train(config, tmp_path_factory.mktemp("lamps") / "model", data))


@pytest.mark.parametrize(("width", "height"), [(104, 48), (416, 192), (150, 48), (90, 48), (333, 154)])
def test_the_light_moves_and_the_grain_under_it_stays_at_any_size(lamp, width, height):
    factual, truth = (draw(1, state, width, height) for state in (LEFT, RIGHT))
    edit = lamp.edit(factual, set={"aim": 0.5}, given=LEFT)
    picture = np.asarray(edit.image)
    found = score(factual, picture, truth)
    if width in (150, 90):  # The middle moves, and with it this scene's only anchor.
        assert edit.mask.any()
    else:
        assert found.landed
        assert found.kept > 0.95
        assert detail(picture, truth, (factual != truth).any(-1)) > 0.85
    assert np.array_equal(picture[~edit.mask], factual[~edit.mask])
    assert not lamp.edit(factual, set={}).mask.any()


def test_the_work_follows_the_changed_area(lamp, monkeypatch):
    counts, network = [], lamp.model.head
    monkeypatch.setattr(
        network, "spec", network.spec.model_copy(update={"reach": -1})
    )  # It is less sure than a real one.
    for do in {"aim": 0.5}, {"shade": "amber"}:
        with mock.patch.object(PixelTransform, "forward", autospec=True, side_effect=PixelTransform.forward) as stroke:
            lamp.edit(draw(1, LEFT, 416, 192), set=do, given=LEFT)
        counts.append(sum(call.args[2].shape[1] for call in stroke.call_args_list) / (416 * 192))
    assert counts[1] < 0.8 * counts[0]
    assert counts[1] < 0.6


def test_the_other_methods_and_raw_still_answer(lamp):
    assert lamp.methods[0] == "twin"
    assert lamp.edit(draw(1, LEFT), {"aim": 0}, method="ddim", steps=2).image.size == (104, 48)
    assert lamp.edit(draw(1, LEFT), {"aim": 0}, raw=True).mask.all()
    assert lamp.sample([Prompt()], steps=2).shape[1:3] == lamp.size[::-1]


def test_by_default_it_trains_alone_resumes_and_is_scored(data, tmp_path):
    def trained(steps):
        words = [word for word in SMALL if not word.startswith(("pocket", "retoucher.enabled"))]
        return train(
            load_config(None, [*words, f"steps={steps}", "reader.steps=1", "log.review_every=0"]),
            tmp_path / "out",
            data,
        )

    out = trained(2)
    editor = Editor.load(trained(3))
    assert editor.methods == ("twin",) and not (out / "unet").exists()
    assert editor.model.reader.spec.voting
    assert json.loads((out / "run.json").read_text())["steps"] == {"retoucher": 3, "reader": 1}
    earlier = Editor.load(out / "checkpoints" / "retoucher-000000002.safetensors")
    assert not torch.equal(earlier.backbone.network.gather.weight, editor.backbone.network.gather.weight)
    with pytest.raises(InputError, match="not trained for ddim"):
        editor.sample([Prompt()])
    options = {"limit": 2, "sample": 1, "judge_steps": 0, "clip": "off", "dino": "off"}
    assert "Exogenous distance" in evaluate(editor, "tests.support.lamps:lamps", **options).metrics["not_computed"]


def test_eval_puts_baselines_beside_it_and_says_when_one_wins(lamp):
    def timid(picture, factual, target):
        return picture

    metrics = evaluate([lamp, timid], "tests.support.lamps:lamps", limit=12, sample=0, judge_steps=0).metrics
    baselines, ours = metrics["baselines"]["scores"], metrics["scores"]["twin"]
    assert list(baselines) == ["mean change", "mean ratio", "nearest pair"]
    assert baselines["mean ratio"]["psnr"] > baselines["mean change"]["psnr"] > metrics["scores"]["copy"]["psnr"] + 3
    assert baselines["mean ratio"]["detail"] > baselines["nearest pair"]["detail"]
    assert ours["psnr"] > metrics["scores"]["copy"]["psnr"] + 6
    assert metrics["references"]["truth"]["detail"] == pytest.approx(1)
    assert metrics["comparisons"]["told"]["timid"]["mean ratio"]["psnr"]["finding"] == "behind"
    assert "no better than doing nothing" in verdicts(metrics)[1]


def test_a_blur_has_little_detail_though_its_colours_are_right():
    truth = draw(1, LEFT)
    blur = np.asarray(Image.fromarray(truth).resize((26, 12), Image.Resampling.BOX).resize((104, 48)))
    assert detail(blur, truth, np.ones((48, 104), bool)) < 0.2


class Pictures(list):
    def __init__(self, data, make):
        super().__init__(Contrast(str(n), (World(make(n), {}), World(make(n), {}))) for n in range(3))
        self.causal, self.size = data.train.causal, make(0).shape[1::-1]


def test_the_trainer_chooses_by_the_pictures_unless_the_user_has(data):
    def retouches(make, *words):
        source = Pictures(data, make)
        return "retoucher" in builder_for(load_config(None, words)).defaults_for(TrainingData(source, source))

    def photograph(number):
        return draw(number, LEFT)

    assert retouches(photograph)
    assert retouches(lambda number: photograph(number)[..., [0, 0, 0]])
    assert not retouches(lambda number: photograph(number)[:, :96])
    assert not retouches(lambda number: photograph(number) // 128 * 128)
    for word in "data.resolution=64", "draw.twin=0", "retoucher.enabled=false":
        assert not retouches(photograph, word)


def test_augmentation_keeps_the_worlds_parallel_and_the_weights_add_up():
    pictures, clutter = (np.stack([draw(seed, LEFT), draw(seed, RIGHT)]) for seed in (1, 2))
    area, sums = (pictures[0] != pictures[1]).any(-1).mean(), []
    labeller = PixelLabeller((104, 48), 256, [Contrast("", tuple(World(one, {}) for one in clutter))], 0)
    for seed in range(20):
        thumbnails, _, labels = labeller(pictures, np.random.default_rng(seed))
        one = type(labels)(*(part[0] for part in labels))
        assert np.array_equal(*labels.after[:, ~one.changed])
        assert np.array_equal(labels.before, labels.after[::-1])
        columns, rows = (one.places[one.weights > 0] * SCALE).astype(int).T
        assert np.array_equal(thumbnails[:, rows, columns], labels.after[:, one.weights > 0])
        sums.append([(one.weights * one.changed).sum(), one.weights.sum()])
    assert np.mean(sums, 0) == pytest.approx([area, 1], rel=0.1)


def test_sampling_is_that_of_torch():
    torch.manual_seed(0)
    grid, places = torch.randn(2, 5, 7, 3), 9 * torch.rand(2, 40, 2) - 1
    unit = 2 * places[:, None] / torch.tensor([7, 5]) - 1
    theirs = torch.nn.functional.grid_sample(grid.movedim(-1, 1), unit, padding_mode="border", align_corners=False)
    assert torch.allclose(_sampled(grid, places), theirs[:, :, 0].mT, atol=1e-5)


def test_a_run_that_stalls_winds_down_keeps_its_best_step_and_resumes_alike(data, tmp_path):
    words = [*SMALL, "steps=1", "retoucher.steps=100", "reader.steps=0", "log.review_every=2", "log.checkpoint_every=1"]
    config, seen = load_config(None, words), {}

    def scripted(out, stop_at=None):
        def review(task):
            if task.name == "denoiser":
                return {}
            step = steps.pop(0)
            seen[out, step] = task.network.gather.weight.detach().clone()
            if step == stop_at:
                (tmp_path / out / "stop").touch()
            return {"psnr": -abs(step - 4)}

        with mock.patch.object(EditorTask, "review", review):
            train(config, tmp_path / out, data)
        return Editor.load(tmp_path / out).model

    steps = [*range(2, 16, 2), 15]
    whole = scripted("whole")
    assert (steps, whole.record.config["retoucher"]["steps"]) == ([], 15)
    assert torch.equal(whole.for_method("twin").backbone.network.gather.weight, seen["whole", 4])

    steps = [*range(2, 16, 2), 15]
    with pytest.raises(KeyboardInterrupt):
        scripted("broken", stop_at=14)
    assert torch.equal(scripted("broken").for_method("twin").backbone.network.gather.weight, seen["whole", 4])
    assert torch.equal(seen["broken", 15], seen["whole", 15])
    assert json.loads((tmp_path / "broken" / "run.json").read_text())["steps"]["retoucher"] == 15
