import pytest
import torch

from mvalign import InputError
from mvalign.diffusion.samplers import Solver, counterfactual, invert, offset, replay, sample
from mvalign.diffusion.schedule import Schedule
from mvalign.networks.protocol import Output, bind
from tests.support.gaussian import SD, gaussian

KINDS = {"noise": "epsilon", "v": "v_prediction", "clean": "sample"}


def randn(seed=0, shape=(3, 2, 4, 4)):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


@pytest.mark.parametrize("prediction", KINDS)
@pytest.mark.parametrize("steps", [1, 4, 50])
def test_ddim_agrees_with_diffusers(prediction, steps):
    from diffusers import DDIMInverseScheduler, DDIMScheduler

    config = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear", "clip_sample": False}
    config |= {"set_alpha_to_one": False, "timestep_spacing": "trailing", "prediction_type": KINDS[prediction]}

    def denoiser(noisy, t):
        return torch.tanh(noisy.roll(1, -1)) * (0.3 + int(t) / 2000)

    for ours, kind in (sample, DDIMScheduler), (invert, DDIMInverseScheduler):
        theirs, expected = kind(**config), randn()
        theirs.set_timesteps(steps)
        for t in theirs.timesteps:
            expected = theirs.step(denoiser(expected, t), t, expected).prev_sample
        levels = theirs.alphas_cumprod
        found = ours(denoiser, Schedule.of(levels, prediction, levels[0].item()), randn(), steps)
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


SCHEDULES = [
    Schedule.of(SD, "noise"),
    Schedule.of(SD, "v"),
    Schedule.cosine(9),
    Schedule.geometric(0.01, 60),
]


@pytest.mark.parametrize("schedule", SCHEDULES, ids=lambda s: s.prediction)
def test_ddim_follows_the_flow_of_a_gaussian(schedule):
    mean, spread, clean = 0.4, 0.7, randn()
    signal, sigma = schedule.scales(len(schedule) - 1, clean)
    seed = signal * mean + (clean - mean) / spread * (signal**2 * spread**2 + sigma**2).sqrt()
    oracle = gaussian(schedule, mean, spread)
    for walk, start, end in (sample, seed, clean), (invert, clean, seed):
        errors = [((walk(oracle, schedule, start, n) - end).norm() / end.norm()).item() for n in (10, 100, 1000)]
        assert errors == sorted(errors, reverse=True)
        assert errors[-1] < 0.02


@pytest.mark.parametrize("schedule", SCHEDULES, ids=lambda s: s.prediction)
def test_replay_is_exact_when_nothing_changes_and_moves_a_gaussian_by_its_mean(schedule):
    here, there, clean = gaussian(schedule, 0.0, 0.5), gaussian(schedule, 1.0, 0.5), randn()
    assert torch.equal(replay(here, here, schedule, clean, 12, lambda: randn(1)), clean)
    torch.testing.assert_close(replay(here, there, schedule, clean, 12, lambda: randn(1)), clean + 1, rtol=0, atol=0.02)


@pytest.mark.parametrize("schedule", SCHEDULES, ids=lambda s: s.prediction)
def test_the_second_order_solver_follows_that_flow_with_far_fewer_steps(schedule):
    mean, spread, clean = 0.4, 0.7, randn()
    signal, sigma = schedule.scales(len(schedule) - 1, clean)
    seed = signal * mean + (clean - mean) / spread * (signal**2 * spread**2 + sigma**2).sqrt()
    oracle = gaussian(schedule, mean, spread)
    for walk, start, end in (sample, seed, clean), (invert, clean, seed):
        first, second = ((walk(oracle, schedule, start, 40, Solver(order)) - end).norm() for order in (1, 2))
        assert second < min(0.5 * first, 0.02 * end.norm())


def test_the_second_order_solver_is_of_second_order():
    schedule, clean = Schedule.geometric(0.001, 60), randn()
    oracle, solver = gaussian(schedule, 0.4, 0.7), Solver(2, 0.001)
    limit = invert(oracle, schedule, clean, 1000, solver)
    coarse, fine = ((invert(oracle, schedule, clean, steps, solver) - limit).norm() for steps in (38, 75))
    assert 3 < coarse / fine < 9


def test_the_second_order_solver_asks_at_the_latents_own_level():
    schedule, asked = Schedule.geometric(0.01, 60), []

    def denoiser(noisy, t):
        asked.append(t)
        return gaussian(schedule, 0.0, 1.0)(noisy, t)

    counterfactual(denoiser, denoiser, schedule, randn(), 8, Solver(2, 0.03))
    ladder = schedule.log_spaced(8, 0.03)
    assert asked == ladder[:-1] + ladder[::-1] and len(asked) == 15
    assert schedule.log_noise()[ladder[0]].exp() == pytest.approx(0.03, rel=0.01)


@pytest.mark.parametrize("schedule", SCHEDULES, ids=lambda s: s.prediction)
@pytest.mark.parametrize("steps", [1, 2, 12, 1000])
def test_offset_is_exact_when_nothing_changes_and_moves_a_gaussian_by_its_mean(schedule, steps):
    here, there, clean = gaussian(schedule, 0.0, 0.5), gaussian(schedule, 1.0, 0.5), randn()
    assert torch.equal(offset(here, here, here, schedule, clean, steps, Solver()), clean)
    assert torch.equal(offset(there, here, here, schedule, clean, steps, Solver()), clean)
    torch.testing.assert_close(
        offset(here, here, there, schedule, clean, steps, Solver()), clean + 1, rtol=0, atol=0.06
    )


def test_guidance_leads_away_from_the_empty_condition():
    def network(noisy, t, condition):
        return Output(noisy + condition.view(-1, 1, 1, 1))

    guided = bind(network, torch.tensor([1.0, 2.0, 3.0]), 7.5, torch.tensor([1.0]))
    assert guided(torch.zeros(3, 1, 1, 1), 5).flatten().tolist() == [1, 8.5, 16]


def test_any_number_of_steps_is_that_many_and_reaches_the_seed():
    schedule = Schedule.cosine(9)
    for steps in 1, 2, 61, 103, 121, 122, 999, 1000:
        timesteps = schedule.timesteps(steps)
        assert (len(set(timesteps)), timesteps[-1]) == (steps, 999)
        assert timesteps[0] >= 0
    with pytest.raises(InputError, match="from 1 to 1000"):
        schedule.timesteps(0)


@pytest.mark.parametrize("stretch", [1, 3])
@pytest.mark.parametrize("prediction", [*KINDS])
def test_a_perfect_output_splits_into_the_picture_and_its_noise(prediction, stretch):
    schedule = Schedule(SD, prediction, stretch * (1 - SD))
    clean, noise, t = randn(1), randn(2), torch.tensor([0, 500, 999])
    found = schedule.split(schedule.target(clean, noise, t), schedule.mix(clean, noise, t), t)
    torch.testing.assert_close(found, (clean, noise))


def test_half_precision_still_gets_noise_at_the_first_timestep():
    one = torch.ones(1, 4, dtype=torch.bfloat16)
    assert Schedule.of(SD.float(), "noise").mix(one, one, torch.tensor([0])).min() > 1.02


@pytest.mark.parametrize("prediction", KINDS)
def test_a_schedule_from_a_scheduler_adds_its_noise(prediction):
    from diffusers import DDPMScheduler, FlowMatchEulerDiscreteScheduler

    scheduler = DDPMScheduler(beta_schedule="squaredcos_cap_v2", prediction_type=KINDS[prediction])
    schedule, t = Schedule.from_scheduler(scheduler), torch.tensor([0, 500, 999])
    torch.testing.assert_close(
        schedule.mix(randn(1), randn(2), t), scheduler.add_noise(randn(1), randn(2), t), atol=1e-5, rtol=0
    )
    assert schedule.prediction == prediction
    with pytest.raises(InputError, match="no schedule of betas"):
        Schedule.from_scheduler(FlowMatchEulerDiscreteScheduler())


@pytest.mark.parametrize("schedule", SCHEDULES, ids=lambda s: s.prediction)
def test_an_inversion_that_stops_early_still_comes_back(schedule):
    oracle, solver, asked = gaussian(schedule, 0.4, 0.7), Solver(2, 0.03, most_noise=2), []

    def denoiser(noisy, t):
        asked.append(t)
        return oracle(noisy, t)

    _, again = counterfactual(denoiser, denoiser, schedule, randn(), 30, solver)
    assert (again - randn()).norm() < 0.03 * randn().norm()
    assert schedule.log_noise()[max(asked)].exp() == pytest.approx(2, rel=0.02)
    assert torch.equal(offset(oracle, oracle, oracle, schedule, randn(), 4, solver), randn())
