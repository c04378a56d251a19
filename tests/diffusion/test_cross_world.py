"""Cross-world denoising finds a denoiser that believes its picture rather than its condition. Nothing else does."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from mvalign.backbones import builder_for
from mvalign.contrasts.training_data import TrainingData
from mvalign.diffusion import alignment, cross_world
from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.tensors import flat
from mvalign.networks.protocol import Output
from mvalign.training.batches import encode
from mvalign.training.config import Config
from mvalign.training.config_file import load_config
from mvalign.training.examples import timestep_chances
from tests.support import duel
from tests.support.gaussian import SD
from tests.support.tasks import task_of

VISIBLE = duel.Duels([number for number in range(40) if number % 5 != 4])
FLOOR = 2 * alignment.FLOOR**0.5


def task(prediction="clean", source=VISIBLE, count=16, **draw):
    draw = {"twin": 0, "unconditional": 0, "causes_only": 0, "cross_world": 0.5, "cross_world_echo": 0} | draw
    config = Config.model_validate({"batch": count, "draw": draw, "loss": {"root": False, "structure": 1}})
    data = TrainingData(source, source)
    backbone = builder_for(config).create(data, torch.device("cpu"))
    backbone.schedule = Schedule.of(SD.float(), prediction)
    made = task_of(backbone, data, config)
    return made, encode([made.examples(0, place) for place in range(count)], backbone)


@pytest.mark.parametrize("prediction", ["noise", "v", "clean"])
def test_a_denoiser_that_ignores_its_condition_is_found(prediction):
    made, batch = task(prediction)
    schedule, noise = made.backbone.schedule, batch.noise.repeat_interleave(2, 0)[:, 0]

    def terms(obeys):
        def network(noisy, t, _condition):
            signal, sigma = schedule.scales(t, noisy)
            clean = flat(batch.clean) if obeys else (noisy - sigma * noise) / signal
            return Output(schedule.target(clean, (noisy - signal * clean) / sigma, t))

        return {name: term.values for name, term in made.objective(network, batch, range(16)).items()}

    sound, faulty = terms(obeys=True), terms(obeys=False)
    assert 4 <= batch.crossed.sum() <= 12
    torch.testing.assert_close(sound["cross_world"], FLOOR * batch.crossed, atol=1e-4, rtol=0)
    assert (faulty["cross_world"][batch.crossed] > 3 * FLOOR).all()
    for name in "denoising", "structure":
        assert max(sound[name].max(), faulty[name].max()) < 1e-6


def test_a_crossed_world_gets_the_others_picture_and_the_rest_are_as_without_the_term():
    made, batch = task(cross_world_echo=0.5)
    schedule, (blend, echo) = made.backbone.schedule, batch.crossing
    found = cross_world.crossed_input(schedule, batch.clean, batch.noise, batch.t, batch.crossing)
    own, other = (schedule.mix(clean, batch.noise, batch.t) for clean in (batch.clean, batch.clean.flip(1)))
    assert torch.equal(found[~batch.crossed], own[~batch.crossed])
    wholly = (blend == 1) & (echo == 0)
    assert wholly.any() and torch.equal(found[wholly], other[wholly])
    echoed = (blend == 1) & (echo > 0)
    assert echoed.any() and (found[echoed] != other[echoed]).float().mean() > 0.99


def test_edges_stand_in_for_noise_whatever_the_brightness():
    noise = torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    assert cross_world.edges(noise).square().mean() == pytest.approx(1, abs=0.05)
    torch.testing.assert_close(cross_world.edges(noise + 0.5), cross_world.edges(noise))
    assert cross_world.edges(torch.ones_like(noise)).abs().max() < 1e-5


def test_a_small_edit_that_is_missed_costs_as_much_as_a_large_one():
    changed = torch.zeros(2, 1, 40, 40)
    changed[0, :, :4, :4] = changed[1, :, :20, :20] = 1
    missed = changed[:, None].expand(2, 2, 3, 40, 40)
    whole = alignment.root_mean(missed**2)
    small, large = cross_world.cross_world_error(missed, torch.zeros_like(missed), changed) - whole
    assert small == pytest.approx(large)


def test_pairs_that_the_condition_cannot_tell_apart_are_never_crossed():
    lone = duel.Duels(range(8))
    lone[:] = [replace(contrast, worlds=contrast.worlds[:1]) for contrast in lone]
    assert task(cross_world=1)[1].crossed.all()
    for options in {"unconditional": 1}, {"twin": 1}, {"source": lone}:
        assert not task(cross_world=1, **options)[1].crossed.any()


@pytest.mark.parametrize("name", ["paper", "paper-full"])
def test_the_papers_presets_have_nothing_of_ours(name):
    config = load_config(name)
    assert (config.loss.cross_world, config.loss.root, config.draw.log_noise, config.edit.order) == (0, False, None, 1)
    assert config.loss.unrolled == 0


@pytest.mark.parametrize("schedule", [Schedule.geometric(0.01, 60), Schedule.of(SD, "v")])
def test_timesteps_train_as_often_as_their_noise_level_asks(schedule):
    chances = timestep_chances(schedule, (-0.5, 0.8))
    assert chances.sum() == pytest.approx(1) and chances.min() > 0
    within = np.abs(schedule.log_noise().numpy() + 0.5) < 0.8
    assert chances[within].sum() == pytest.approx(0.9 * 0.683 + 0.1 * within.mean(), abs=0.01)
