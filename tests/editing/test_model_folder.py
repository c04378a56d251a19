"""A model folder is what was trained: one that was changed since is followed, or refused by name."""

import json
import shutil
from contextlib import contextmanager

import pytest
import torch
from safetensors.torch import load_file, save_file

from mvalign import Editor, InputError
from mvalign.networks.weights import WEIGHTS
from mvalign.storage import model_folder
from mvalign.storage.model_folder import SHIPPED


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "model")


@contextmanager
def changing(path):
    data = json.loads(path.read_bytes())
    yield data
    path.write_text(json.dumps(data))


def swap_values(variables):
    variables[0]["values"] = ["forest", "tundra", "desert"]


def swap_variables(variables):
    variables[:2] = variables[1::-1]


def rename_value(variables):
    variables[0]["values"][1] = "sand"


def add_variable(variables):
    variables.append({"name": "rain", "values": ["0", "1"], "parents": [], "table": [[0.5, 0.5]]})


@pytest.mark.parametrize(
    ("change", "has_vocabulary", "message"),
    [
        (swap_values, True, "the values of background were forest, desert, tundra, in this order"),
        (swap_values, False, "the values of background were forest, desert, tundra, in this order"),
        (rename_value, False, "the values of background were"),
        (swap_variables, True, "the variables were background, attacker"),
        (add_variable, True, "the variables were"),
    ],
)
def test_other_variables_or_values_are_refused(model, change, has_vocabulary, message):
    with changing(model / "causal.json") as causal:
        change(causal["variables"])
        causal["wording"] = {}
    with changing(model / "mvalign.json") as record:
        if not has_vocabulary:
            del record["vocabulary"]
    with pytest.raises(InputError, match=f"causal.json is not what the model was trained on: {message}"):
        Editor.load(model)


def test_saving_records_the_vocabulary(editor, model):
    with changing(model / "mvalign.json") as record:
        vocabulary = record.pop("vocabulary")
    model_folder.save(Editor.load(model).model, [])
    assert json.loads((model / "mvalign.json").read_bytes())["vocabulary"] == vocabulary
    assert [name for name, _ in vocabulary] == list(editor.causal.names)


def test_other_mechanisms_and_aliases_are_followed(model, frame):
    with changing(model / "causal.json") as causal:
        causal["variables"][0]["table"] = [[0.5, 0.25, 0.25]]
        causal["aliases"]["buckler"] = "opponent_has_shield"
    assert Editor.load(model).edit(frame, {"buckler": 1}).mask.any()


@pytest.mark.parametrize("network", ["unet", "reader"])
def test_weights_that_are_not_finite_are_refused(model, network):
    weights = load_file(model / network / WEIGHTS)
    weights["head.bias"] = weights["head.bias"] * torch.nan
    save_file(weights, model / network / WEIGHTS)
    with pytest.raises(InputError, match=rf"{network} are damaged .*head\.bias is not finite"):
        Editor.load(model)


def test_an_output_that_is_not_finite_does_not_pass_for_no_change(frame):
    editor = Editor.load()
    editor.backbone.network.head.weight.fill_(3e38)
    with pytest.raises(InputError, match="not finite"):
        editor.edit(frame, {"shield": 1})


def test_a_number_in_quotes_is_read_and_a_word_is_refused(model):
    with changing(model / "mvalign.json") as record:
        record["config"]["edit"]["twin_steps"] = "4"
    assert Editor.load(model).settings().steps == 4
    with changing(model / "mvalign.json") as record:
        record["config"]["edit"]["twin_steps"] = "four"
    with pytest.raises(InputError, match=r"mvalign\.json is damaged \(edit\.twin_steps"):
        Editor.load(model)


def test_the_calibration_of_another_reader_is_refused(model):
    with changing(model / "mvalign.json") as record:
        record["calibration"] |= {"mean": [0], "deviation": [1], "directions": [[1]]}
    with pytest.raises(InputError, match="another reader"):
        Editor.load(model)


def test_the_sampler_inside_is_held_to_the_same(model):
    shutil.rmtree(model / "sampler", ignore_errors=True)
    shutil.copytree(SHIPPED, model / "sampler", ignore=shutil.ignore_patterns("sampler"))
    assert Editor.load(model).settings("ddim").method == "ddim"
    with changing(model / "sampler/causal.json") as causal:
        swap_variables(causal["variables"])
    with changing(model / "sampler/mvalign.json") as record:
        del record["vocabulary"]
    with pytest.raises(InputError, match="sampler was trained on other variables"):
        Editor.load(model).settings("ddim")
