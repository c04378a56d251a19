import re
import runpy

import pytest
import yaml

from mvalign import InputError
from mvalign.training.by_memory import by_memory
from mvalign.training.config import Config
from mvalign.training.config_file import flattened, load_config, presets
from tests.support.training import ROOT, pocket

PLAIN = "steps: 5\noptimizer:\n  lr: 1e-5\nlog:\n  wandb: off\n"


def test_an_override_beats_an_option_which_beats_the_file():
    config = load_config("paper", ["seed=3", "lr=3e-6"], {"seed": 2, "steps": 7, "minutes": None})
    assert (config.seed, config.steps, config.epochs, config.optimizer.lr) == (3, 7, None, 3e-6)
    assert config.optimizer.warmup == load_config("paper").optimizer.warmup


@pytest.mark.parametrize(
    "words", [("steps=5", "steps=6"), ("lr=1", "optimizer.lr=2"), ("loss={seed: 1}", "loss={seed: 2}")]
)
def test_a_key_with_two_values_is_refused(words):
    with pytest.raises(InputError, match="is given two values"):
        load_config(None, words)


def test_a_key_may_be_repeated_if_nothing_is_lost():
    config = load_config(None, ["steps=5", "steps=5", "loss={seed: 1}", "loss={structure: 2}"])
    assert (config.steps, config.loss.seed, config.loss.structure) == (5, 1, 2)


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.replace("\n", "\r\n").encode(),
        b"---\nsteps: '5'\noptimizer.lr: 0.00001\nwandb: off  # no account\n",
    ],
)
def test_a_file_means_the_same_however_it_was_saved(saved, tmp_path):
    (tmp_path / "config.yaml").write_bytes(saved)
    config = load_config(tmp_path / "config.yaml")
    assert (config.steps, config.optimizer.lr, config.log.wandb) == (5, 1e-5, "off")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("loss:\n  structur: 1", "Did you mean loss.structure"),
        ("steps: 1\nsteps: 2", "line 2: not valid YAML (steps is given twice)"),
        ("loss:\n\tseed: 1", "not tabs"),
        ("seed:\xa01\nsteps: 2", "no-break spaces"),
        ("```yaml\nsteps: 2\n```", "Remove the lines"),
        ("", "keys and values"),
        ("loss:\n  seed: 0,2", "loss.seed cannot be 0,2"),
        ("loss:\n  seed: .nan", "loss.seed cannot be"),
        ("steps: 1\nepochs: 1", "only one of steps and epochs"),
        ("loss: 1", "is a section"),
        ("- steps", "keys and values"),
    ],
)
def test_a_wrong_file_is_explained(text, message, tmp_path):
    (tmp_path / "config.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=re.escape(message)):
        load_config(tmp_path / "config.yaml")


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("optimiser.lr=1", "Did you mean optimizer.lr"),
        ("loss.seed", "KEY=VALUE"),
        ("loss.text=1", "Give --base"),
        ("stable.lora_rank=4", "Give --base"),
        ("--config=papre", "These ship with mvalign"),
    ],
)
def test_a_wrong_key_is_refused_before_anything_is_written(word, message, cli, tmp_path):
    result = cli(*pocket(tmp_path / "out", word))
    assert result.code == 2 and message in result.err and not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["paper", "paper-full"])
def test_the_papers_configs_hold_the_papers_values(name):
    config = load_config(name)
    loss, optimizer, edit = config.loss, config.optimizer, config.edit
    assert (config.data.contrasts, config.data.mechanic, config.batch, config.epochs) == (1000, "shield", 4, 50)
    assert (optimizer.schedule, optimizer.weight_decay, edit.ddim_steps, edit.guidance) == ("cosine", 0.01, 50, 7.5)
    assert 1 / 3 <= loss.structure_noisiest <= 1 / 2
    weights = loss.seed, loss.structure, loss.text, loss.subspace
    assert weights == (0.2, 1.0, 0.5, 0.1) if name == "paper-full" else sum(weights) == sum(weights[:2]) == 1


@pytest.mark.parametrize("name", ["paper", "paper-full", "lora", "openjourney"])
def test_each_value_is_marked_as_the_papers_or_ours(name):
    lines = [line for line in presets()[name].read_text().splitlines() if re.match(r" *\w+: \S", line)]
    assert len(lines) > 8 and all(re.search("# (paper|ours)", line) for line in lines)
    assert all("# ours" in line for line in lines if " lr:" in line)


@pytest.mark.parametrize(("free", "preset"), [(79, "openjourney"), (23, "openjourney"), (11, "lora"), (3, None)])
def test_the_free_memory_chooses_what_to_train(free, preset):
    chosen, reason = by_memory(free)
    assert chosen == preset and f"{free}.0 GiB free" in reason


def test_a_dry_run_prints_a_config_that_reads_back_and_writes_nothing(cli, tmp_path):
    result = cli(*pocket(tmp_path / "out", "--steps", 1000, "--dry-run"))
    assert re.search(r"# Memory: about [\d.]+ GiB\. Time: about [\d.]+ hours", result.out)
    (tmp_path / "again.yaml").write_text(result.out)
    assert load_config(tmp_path / "again.yaml").model_dump(mode="json") == yaml.safe_load(result.out)
    assert not (tmp_path / "out").exists()


def test_the_reference_has_every_key():
    page = runpy.run_path(ROOT / "docs" / "hooks.py")["config_keys"]()
    tables = r"^((reader|retoucher)\.optimizer|(retoucher|clip)\.architecture)\..*"
    keys = {re.sub(tables, r"\1", key) for key, _ in flattened(Config().model_dump())}
    assert not {key for key in keys if f"`{key}`" not in page}
    assert "| `batch` | `8`<br>stable: `2`<br>pixel: `4`<br>clip: `4` | Pairs in one pass of one process. |" in page
