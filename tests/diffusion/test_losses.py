"""Each term against its formula, and then as the trainer wires it: sign, pairing and timesteps."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch

from mvalign.backbones.pocket.backbone import Pocket
from mvalign.contrasts.training_data import TrainingData
from mvalign.diffusion import alignment, cross_world, twin
from mvalign.diffusion.samplers import invert
from mvalign.diffusion.schedule import Schedule
from mvalign.game import GameContrasts
from mvalign.networks.pocket.config import Architecture, PocketSpec
from mvalign.networks.pocket.palette import palette_of
from mvalign.networks.pocket.proofreader import Choice
from mvalign.networks.protocol import Output, bind
from mvalign.training.batches import encode
from mvalign.training.config import Config
from mvalign.training.pairs import Pairs
from tests.support.gaussian import SD, gaussian
from tests.support.tasks import task_of

SOURCE = GameContrasts(12, size=16, do={"player_form": "golem"})
PLAIN = {"twin": 0, "unconditional": 0, "causes_only": 0, "twin_degraded": 0}
PAPERS = {"root": False, "cross_world": 0}


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape)), dtype=torch.float64)


def task(draw=PLAIN, proofreader=False, **loss):
    config = Config.model_validate({"batch": 6, "draw": draw, "loss": PAPERS | loss, "edit": {"order": 1}})
    torch.manual_seed(0)
    data = TrainingData(SOURCE, SOURCE)
    palette = torch.from_numpy(palette_of(data.survey(SOURCE.size), 2048)) if draw["twin"] else None
    spec = PocketSpec(architecture=Architecture(2, (8, 8), (1, 1, 1), 8, 2), size=SOURCE.size, twins=draw["twin"] > 0)
    pocket = Pocket(spec.model_copy(update={"proofreader": proofreader}), SOURCE.causal, palette)
    for parameter in pocket.network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    made = task_of(pocket, data, config)
    return made, encode([made.examples(0, place) for place in range(6)], pocket)


def one_pass(made, network, batch):
    return {name: term.values for name, term in made.objective(network, batch, range(6)).items()}


def each_world(made, batch):
    """The network on one picture at a time: (pair, world) lists of the noisy picture and the output."""
    schedule = made.backbone.schedule
    for pair, t in enumerate(batch.t):
        noisy = [schedule.mix(batch.clean[pair, world], batch.noise[pair, 0], int(t))[None] for world in (0, 1)]
        yield [(x, made.network(x, t[None], batch.condition[pair, world][None]).value) for world, x in enumerate(noisy)]


def test_denoising_is_the_error_of_each_world_against_its_own_picture():
    made, batch = task()
    errors = [
        [(out - batch.clean[p, w]) ** 2 for w, (_, out) in enumerate(o)] for p, o in enumerate(each_world(made, batch))
    ]
    expected = torch.stack([torch.cat(pair).mean() for pair in errors])
    torch.testing.assert_close(one_pass(made, made.network, batch)["denoising"], expected)


@pytest.mark.parametrize("stretch", [1, 3])
@pytest.mark.parametrize("prediction", ["noise", "v", "clean"])
def test_min_snr_weighs_the_clean_error_alike_for_every_prediction(prediction, stretch):
    schedule, t = Schedule(SD, prediction, stretch * (1 - SD)), torch.tensor([3, 400, 990])
    clean, noise = randn(3, 2, 1, 2, 2), randn(3, 1, 1, 2, 2) + 1
    signal, sigma = schedule.scales(t, clean)
    off_by_one = schedule.target(clean + 1, noise - signal / sigma, t)
    found = alignment.denoising(schedule, off_by_one, clean, noise, t, 5.0)
    torch.testing.assert_close(found, schedule.snr(t).clamp(max=5))


@pytest.mark.parametrize(
    ("choice", "inside"),
    [
        ({"structure_noisiest": 0.5}, lambda t, snr: t >= 500),
        ({"structure_noisiest": 0.25, "structure_gamma": 0.5}, lambda t, snr: t >= 750),
        ({"structure_max_snr": 0.3, "structure_mask": "unchanged"}, lambda t, snr: snr <= 0.3),
    ],
)
def test_l2_compares_the_noise_of_a_pair_at_the_noisy_timesteps_alone(choice, inside):
    made, batch = task(**{"structure_gamma": 0} | choice)
    batch, schedule = replace(batch, t=torch.tensor([20, 300, 499, 500, 750, 900])), made.backbone.schedule
    every = torch.arange(1000)
    weights = inside(every, schedule.snr(every)).float()
    weights = weights / weights.mean() * schedule.snr(every) ** -choice.get("structure_gamma", 0)
    expected = []
    for pair, (t, worlds) in enumerate(zip(batch.t.tolist(), each_world(made, batch), strict=True)):
        first, second = (schedule.split(output, noisy, t)[1] for noisy, output in worlds)
        region = 1 - batch.changed[pair] if "structure_mask" in choice else 1
        expected.append(weights[t] * (region * (first - second) ** 2).mean())
    found = one_pass(made, made.network, batch)["structure"]
    torch.testing.assert_close(found, torch.stack(expected), rtol=1e-3, atol=0)
    assert found[0] == 0 < found[-1]


def test_l2_at_gamma_1_compares_the_errors_on_the_clean_picture():
    schedule, t = Schedule.of(SD, "clean"), torch.tensor([10, 500, 999])
    clean, error = randn(3, 2, 1, 2, 2), randn(3, 2, 1, 4).view(3, 2, 1, 2, 2)
    _, noise = schedule.split(clean + error, schedule.mix(clean, clean[:, :1] * 3, t), t)
    found = alignment.structure_alignment(noise, alignment.structure_weights(schedule)[t])
    torch.testing.assert_close(found, ((error[:, 0] - error[:, 1]) ** 2).mean((1, 2, 3)))


def test_l1_vanishes_for_worlds_that_share_their_seed_and_for_no_others():
    schedule = Schedule.of(SD, "v")
    means = torch.tensor([0.0, 1.0], dtype=torch.float64).view(1, 2, 1, 1, 1).expand(3, 2, 1, 1, 1)
    clean, oracle = means + 0.5 * randn(3, 1, 2, 4, 4), gaussian(schedule, means.flatten(0, 1), 0.5)
    strangers = torch.stack([clean[:, 0], clean[:, 1].roll(1, 0)], 1)
    assert 0 <= alignment.seed_consistency(oracle, schedule, clean, 100).max() < 0.01
    assert alignment.seed_consistency(oracle, schedule, strangers, 100).min() > 0.5


def test_l1_inverts_each_world_of_the_first_pairs_under_its_own_condition():
    made, batch = task(seed=1, seed_steps=3, seed_pairs=2)
    schedule, expected = made.backbone.schedule, 0
    for pair in 0, 1:
        worlds = zip(batch.condition[pair, :, None], batch.clean[pair, :, None], strict=True)
        first, second = (invert(bind(made.network, condition), schedule, clean, 3) for condition, clean in worlds)
        expected += ((first - second) ** 2).mean() / 2
    torch.testing.assert_close(made.terms(made.network, 0, range(6))["seed"].share(), expected, rtol=1e-3, atol=0)
    assert made.terms(made.network, 0, range(2, 6))["seed"].share() == 0


@pytest.mark.parametrize("schedule", [Schedule.of(SD, "noise"), Schedule.cosine(9)], ids=["noise", "clean"])
def test_the_gradient_of_l1_matches_finite_differences(schedule):
    clean, condition = randn(2, 2, 2, 3, 3), randn(4, 1, 1, 1)

    def loss(kernel):
        def network(noisy, t, condition):
            return Output(torch.conv2d(noisy + condition, kernel, padding=1).tanh() * (1 + t[0] / 999))

        return alignment.seed_consistency(bind(network, condition), schedule, clean, 4)

    assert torch.autograd.gradcheck(loss, (0.1 * randn(2, 2, 3, 3)).requires_grad_())


def test_the_subspace_term_compares_the_features_of_a_pair():
    made, batch = task(subspace=1, subspace_layers=["middle.0"])
    seen = []
    hook = made.network.middle[0].register_forward_hook(lambda layer, inputs, output: seen.append(output))
    list(each_world(made, batch))
    hook.remove()
    expected = torch.stack([((a - b) ** 2).mean() for a, b in zip(seen[::2], seen[1::2], strict=True)])
    torch.testing.assert_close(one_pass(made, made.network, batch)["subspace"], expected, rtol=1e-3, atol=0)


def test_a_twin_is_shown_the_other_world_and_only_the_truth_satisfies_its_terms(monkeypatch):
    made, batch = task(PLAIN | {"twin": 1})
    palette = made.backbone.palette / 127.5 - 1

    def oracle(noisy, t, condition, shown, swapped=True):
        truth = shown.latent.unflatten(0, (-1, 2)).flip(1).flatten(0, 1) if swapped else shown.latent

        def paint(_view, places):
            probed = truth.flatten(2).mT.take_along_dim(places[..., None], 1)
            return Choice(places, -1e4 * (probed[:, :, None] - palette).abs().sum(-1), None)

        monkeypatch.setattr(made.backbone.head.painter, "forward", paint)
        features = made.network(noisy, t, condition, shown).features
        return Output(truth, 40.0 * (truth != shown.latent).any(1, keepdim=True) - 20, features)

    right = one_pass(made, oracle, batch)
    copying = one_pass(made, lambda *inputs: oracle(*inputs, swapped=False), batch)
    for name in "twin_picture", "twin_mask", "twin_colours":
        assert (right[name] >= 0).all()
        assert (right[name] < 0.06 * copying[name]).all()
    assert right["twin_mask"].max() < 1e-6
    assert not right["denoising"].any()


def test_with_a_proofreader_an_edit_weighs_by_its_fault_and_not_by_its_area(monkeypatch):
    def terms(nats, twin_area):
        monkeypatch.setattr("mvalign.backbones.heads.palette.colour_error", lambda *_: torch.full((12,), nats))
        made, batch = task(PLAIN | {"twin": 1}, proofreader=True, twin_area=twin_area)
        return one_pass(made, made.network, batch)

    easy, by_area, hard = terms(100.0, 0), terms(100.0, 1), terms(10_000.0, 0)
    for name in "twin_picture", "twin_mask", "twin_colours", "twin_proofread":
        assert torch.equal(easy[name], by_area[name])
    torch.testing.assert_close(hard["twin_mask"], easy["twin_mask"] / 10, rtol=0.02, atol=0)
    torch.testing.assert_close(hard["twin_colours"], easy["twin_colours"] * 10, rtol=0.02, atol=0)


def test_probes_cover_what_changes_and_name_its_true_colour():
    made, batch = task(PLAIN | {"twin": 1})
    probes = batch.labels
    pictures = np.stack([made.examples(0, place).pictures for place in range(6)])
    pixels = np.take_along_axis(pictures.reshape(6, 2, -1, 3), probes.places.numpy()[..., None], 2)
    assert (made.backbone.palette[probes.colours].numpy() == pixels).all()
    assert set(batch.changed[0].flatten().nonzero()[:, 0].tolist()) <= set(probes.places[0, 1].tolist())


def test_a_term_of_weight_0_is_not_computed():
    made, _ = task(structure=0)
    passes = []
    made.network.register_forward_hook(lambda *_: passes.append(1))
    assert (list(made.terms(made.network, 0, range(6))), len(passes)) == (["denoising"], 1)


def test_an_epoch_takes_each_contrast_once_and_keeps_its_worlds_together():
    pairs = Pairs(SOURCE, 3, 4)
    drawn = [pairs(step, place).worlds for step in range(3, 6) for place in range(4)]
    expected = [SOURCE[index].worlds for index in range(12)]
    found, wanted = (
        sorted(a.picture.tobytes() + b.picture.tobytes() for a, b in worlds) for worlds in (drawn, expected)
    )
    assert found == wanted


def test_effects_are_withheld_from_the_condition_and_causes_are_not():
    _, batch = task(PLAIN | {"twin": 1, "causes_only": 1})
    withheld = {name for name, code in zip(SOURCE.causal.names, batch.condition[0, 1], strict=True) if code < 0}
    assert withheld == SOURCE.causal.descendants(["player_form"])
    assert (batch.condition[:, 0] >= 0).all()


def test_a_worker_can_pick_a_batch_without_the_network():
    made, batch = task(PLAIN | {"twin": 0.5, "twin_degraded": 0.5})
    sent = pickle.dumps(made.examples)
    assert b"torch" not in sent
    examples = pickle.loads(pickle.dumps([pickle.loads(sent)(0, place) for place in range(6)]))
    again = encode(examples, made.backbone)
    for name in "clean", "noise", "t", "condition", "changed", "twin", "labels":
        torch.testing.assert_close(getattr(again, name), getattr(batch, name), rtol=0, atol=0)
    assert torch.equal(again.reference.latent, batch.reference.latent)


def test_every_term_takes_latents_with_an_axis_of_time():
    """A clip of equal frames scores as one of them does."""
    schedule, t = Schedule.of(SD, "v"), torch.tensor([100, 600])
    crossing = cross_world.Crossing.random(2, 1.0, np.random.default_rng(0))

    def terms(clean, noise, changed):
        noisy = cross_world.crossed_input(schedule, clean, noise, t, crossing)
        return [
            alignment.denoising(schedule, noisy, clean, noise, t, root=True),
            alignment.seed_consistency(lambda x, _: x.tanh(), schedule, clean, 2),
            alignment.structure_alignment(noisy, torch.ones(2), 1 - changed),
            cross_world.cross_world_error(noisy, clean, changed),
            twin.latent_error(noisy, clean, changed) / changed[0].numel(),
            twin.mask_error(noisy[:, :, :1], changed) / changed[0].numel(),
        ]

    frames = randn(2, 2, 3, 6, 6), randn(2, 1, 3, 6, 6) + 1, (randn(2, 1, 6, 6) > 0).double()
    clips = [torch.stack([tensor] * 4, -3) for tensor in frames]
    torch.testing.assert_close(terms(*clips), terms(*frames))


@pytest.mark.parametrize("contrast", [0.3, 3])
def test_the_relative_error_is_1_for_copying_and_0_for_the_truth_however_faint_the_edit(contrast):
    changed = (randn(3, 1, 6, 6) > 0).double()
    clean = randn(3, 1, 3, 6, 6) + contrast * torch.stack([0 * changed, changed], 1)
    assert twin.relative_error(clean.flip(1), clean, changed).numpy() == pytest.approx(1, abs=0.02)
    assert twin.relative_error(clean, clean, changed).max() < 0.011


def test_an_untold_twin_sees_no_state_and_a_picture_between_the_worlds():
    _, batch = task(PLAIN | {"twin": 1, "twin_untold": 1})
    shown, (low, high) = batch.reference.latent.view_as(batch.clean), batch.clean.aminmax(dim=1, keepdim=True)
    assert (batch.reference.condition < 0).all() and (batch.condition >= 0).all()
    assert ((low <= shown) & (shown <= high)).all()
    assert not shown.equal(batch.clean.flip(1))
