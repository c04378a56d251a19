"""What the scores come to, in plain words."""

from mvalign.evaluation.contenders import COPY, ORACLE, TRUTH
from mvalign.evaluation.judge import FULL_STEPS
from mvalign.evaluation.scoring import END_TO_END
from mvalign.evaluation.tables import Metrics, rounded
from mvalign.reading.interpretation import NEAR

FEWEST_TO_COMPARE = 5
"""Visible edits. Resampling fewer gives intervals that mean little."""
NO_TRUTH = "There is no verdict, as this data has no visible true change to compare an edit with."


def verdicts(metrics: Metrics) -> list[str]:
    """A paragraph for each editor."""
    if metrics["scores"][COPY]["psnr"] is None:
        return _by_the_judge(metrics) or [NO_TRUTH]
    paragraphs = []
    for name in metrics["scores"]:
        if name != COPY:
            sentences = (
                part(metrics, name) for part in (_against_copying, _against_baselines, _told, _end_to_end, _weakest)
            )
            paragraphs.append(" ".join(filter(None, sentences)))
    return paragraphs


def _by_the_judge(metrics: Metrics) -> list[str]:
    shares = {name: scores["effectiveness"] for name, scores in metrics["scores"].items()}
    copied = shares.pop(COPY)
    if copied is None:
        return []
    return [
        f"With no truth to compare, a judge sees what was set in {_percent('effectiveness', share)} of the edits by "
        f"{name}, and in {_percent('effectiveness', copied)} of the untouched pictures."
        for name, share in shares.items()
    ]


def judges_accuracy(metrics: Metrics) -> str:
    judge = metrics["judge"]
    name, least = min(judge["by_variable"].items(), key=lambda entry: entry[1])
    text = f"On {judge['pictures']:,} true pictures the judge reads {judge['accuracy']:.1%} of the values right."
    if judge["mae"]:
        errors = ", ".join(f"{number} by {error:.3g}" for number, error in judge["mae"].items())
        text += f" A number is right within {NEAR:.0%} of its range; on average it misses {errors}."
    if least == 1:
        return text
    text += f" It is worst at {name}, with {least:.1%}."
    seen = metrics["references"].get(TRUTH, {}).get("effectiveness")
    if seen is not None and seen < 1:
        text += f" It sees {seen:.1%} of the true changes, so that is what a perfect editor scores for effectiveness."
    if judge["steps"] and judge["steps"] < FULL_STEPS:
        text += f" It trained for {judge['steps']} steps; --judge-steps {FULL_STEPS} trains a full one."
    return text


def _percent(key: str, share: float) -> str:
    return f"{rounded(key, share):g}%"


def _against_copying(metrics: Metrics, name: str) -> str:
    """Clearly, where the two 95% intervals of the mean PSNR do not meet."""
    (low, high), (copy_low, copy_high) = (metrics["intervals"][one]["psnr"] for one in (name, COPY))
    if metrics["data"]["edits"] - metrics["data"]["invisible"] < FEWEST_TO_COMPARE:
        finding = "was tried on too few edits to be compared with"
    elif low > copy_high:
        finding = "comes clearly closer to the truth than"
    elif high < copy_low:
        finding = "ends further from the truth than"
    else:
        finding = "is not clearly better than"
    typical, copied = (metrics["medians"][one]["psnr"] for one in (name, COPY))
    return f"{name} {finding} doing nothing: its median edit scores {typical:.1f} dB against {copied:.1f}."


def _against_baselines(metrics: Metrics, name: str) -> str:
    baselines = metrics["baselines"].get("scores")
    if not baselines:
        return ""
    best, ours = max(baselines, key=lambda one: baselines[one]["psnr"]), metrics["scores"][name]["psnr"]
    figures = f"the {best} scores a mean of {baselines[best]['psnr']:.1f} dB against its {ours:.1f}"
    if baselines[best]["psnr"] >= ours:
        return f"A baseline that learns nothing does as well or better: {figures}."
    return f"It is ahead of every baseline: at best, {figures}."


def _told(metrics: Metrics, name: str) -> str:
    scores = metrics["scores"][name]
    text = f"It draws the change in {_percent('landed', scores['landed'])} of the edits"
    if scores["kept"] is None:
        return f"{text}."
    return f"{text}, and leaves {_percent('kept', scores['kept'])} of the other pixels untouched."


def _end_to_end(metrics: Metrics, name: str) -> str:
    scores = metrics["modes"].get(END_TO_END, {}).get("scores", {})
    if name not in scores:
        return ""
    text = (
        f"Given only the picture and the what-if, it draws the change in {_percent('landed', scores[name]['landed'])}"
    )
    if ORACLE not in scores:
        return f"{text}."
    return f"{text}, where chance allows about {_percent('landed', scores[ORACLE]['landed'])}."


def _weakest(metrics: Metrics, name: str) -> str:
    groups = metrics["by_variable"][name]
    landed = {variable: found["landed"] for variable, found in groups.items() if found["edits"] >= FEWEST_TO_COMPARE}
    if len(set(landed.values())) < 2:
        return ""
    variable = min(landed, key=landed.__getitem__)
    edits = groups[variable]["edits"]
    return f"It is weakest at {variable}, with {round(landed[variable] * edits)} of {edits} changes drawn."
