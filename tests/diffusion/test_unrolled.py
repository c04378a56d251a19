import pytest
import torch

from mvalign.backbones import builder_for
from mvalign.contrasts.training_data import TrainingData
from mvalign.diffusion import alignment, cross_world
from mvalign.diffusion.samplers import Solver, counterfactual
from mvalign.diffusion.schedule import Schedule
from mvalign.game import GameContrasts
from mvalign.networks.protocol import Output, bind
from mvalign.training.batches import encode
from mvalign.training.config import Config
from tests.support.gaussian import SD, gaussian
from tests.support.tasks import task_of

SOURCE = GameContrasts(8, size=16, do={"player_form": "golem"})


def task(source=SOURCE, **loss):
    draw, loss = {"twin": 0, "unconditional": 1}, {"unrolled": 1, "unrolled_pairs": 2} | loss
    pocket = {"architecture": {"patch": 2, "channels": [8, 8], "context": 8}}
    config = Config.model_validate({"batch": 4, "draw": draw, "loss": loss, "pocket": pocket})
    torch.manual_seed(0)
    data = TrainingData(source, source)
    backbone = builder_for(config).create(data, torch.device("cpu"))
    for parameter in backbone.network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    made = task_of(backbone, data, config)
    return made, encode([made.examples(0, place) for place in range(4)], backbone)


def test_it_scores_the_edit_that_ddim_makes_of_the_first_pairs_under_their_whole_conditions():
    made, batch = task(unrolled_steps=3)
    backbone, expected = made.backbone, 0
    for pair in 0, 1:
        worlds = (bind(made.network, backbone.condition([prompt])) for prompt in batch.whole_prompts[pair])
        _, edit = counterfactual(*worlds, backbone.schedule, batch.clean[pair, :1], 3, Solver(2))
        expected += (
            cross_world.cross_world_error(edit[None], batch.clean[None, pair, 1:], batch.changed[None, pair])[0] / 2
        )
    torch.testing.assert_close(made.terms(made.network, 0, range(4))["unrolled"].share(), expected, rtol=1e-3, atol=0)
    assert made.terms(made.network, 0, range(2, 4))["unrolled"].share() == 0


@pytest.mark.parametrize("prediction", ["noise", "v", "clean"])
def test_a_denoiser_that_ignores_its_condition_is_found(prediction):
    made, batch = task(unrolled_steps=20, unrolled_pairs=4)
    schedule = made.backbone.schedule = Schedule.of(SD.float(), prediction)
    conditions = made.backbone.condition([prompts[0] for prompts in batch.whole_prompts])

    def errors(obeys):
        def network(noisy, t, condition):
            if len(noisy) != 4:  # The one pass of the other terms.
                return Output(noisy)
            world = int(obeys and not condition.equal(conditions))
            return Output(gaussian(schedule, batch.clean[:, world], 0.2)(noisy, int(t[0])))

        return made.objective(network, batch, range(4))["unrolled"].values

    sound, faulty = errors(obeys=True), errors(obeys=False)
    assert sound.max() < 3 * alignment.FLOOR**0.5
    assert (faulty > 3 * sound).all()


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("recompute", [False, True])
def test_the_gradient_runs_through_abduction_and_prediction(order, recompute):
    random = torch.Generator().manual_seed(0)
    latent, kernel = (torch.randn(2, 2, 3, 3, generator=random, dtype=torch.float64) for _ in range(2))

    def edit(kernel):
        def network(noisy, _t, condition):
            return Output(torch.conv2d(noisy + condition, kernel, padding=1).tanh())

        worlds = bind(network, torch.tensor(0.0)), bind(network, torch.tensor(1.0))
        solver = Solver(order, recompute=recompute)
        return counterfactual(*worlds, Schedule.of(SD, "v"), latent, 3, solver)[1].square().sum()

    assert torch.autograd.gradcheck(edit, (0.1 * kernel).requires_grad_())


def test_lone_pictures_have_no_edit_to_score():
    made, _ = task(GameContrasts(8, size=16, level=1))
    assert made.terms(made.network, 0, range(4))["unrolled"].share() == 0
