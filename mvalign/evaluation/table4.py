"""The rows of the paper's Table 4. None compares an edit with the truth, so the references stand beside them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from mvalign.contrasts.captions import caption
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures.scaling import fit, size_of
from mvalign.contrasts.prompt import Prompt
from mvalign.diffusion import samplers
from mvalign.editing.editor import Editor
from mvalign.editing.methods import Settings, guided
from mvalign.errors import InputError
from mvalign.evaluation import estimates, similarity
from mvalign.evaluation.cases import Case, Cases, Caveats
from mvalign.evaluation.contenders import COPY, Contender, prompt_for
from mvalign.evaluation.estimates import Row
from mvalign.evaluation.options import OFF
from mvalign.evaluation.similarity import clip_score, cosine
from mvalign.evaluation.truth import psnr
from mvalign.networks.pixels import to_pixels
from mvalign.pretrained.clip import Clip, load_clip

T = TypeVar("T")
CLIP, DINO = "CLIP", "DINOv2"
PAPERS_METHOD = "Algorithm 2"
Answer = tuple[Pixels, Pixels | None, Row]
"""An edit, a reconstruction, and the figures of their seed."""


class Metric(NamedTuple):
    title: str
    published: float | None = None
    needs: str | None = None


METRICS = {
    "clip_transfer": Metric("CF transfer CLIP score", 20.77, CLIP),
    "exogenous_distance": Metric("Exogenous distance (MSE)", 0.671),
    "seed_power": Metric("Seeds' power"),
    "reconstruction_psnr": Metric("Reconstruction PSNR", 10.73),
    "reconstruction_ssim": Metric("Reconstruction SSIM", 0.183),
    "reconstruction_clip": Metric("Reconstruction CLIP score", 21.45, CLIP),
    "factual_psnr": Metric("PSNR, factual vs CF", 17.66),
    "factual_ssim": Metric("SSIM, factual vs CF", 0.433),
    "clip_image_text": Metric("CLIP image-text score", 24.45, CLIP),
    "clip_image_image": Metric("CLIP image-image similarity", 0.892, CLIP),
    "dino_image_image": Metric("DINOv2 image-image similarity", None, DINO),
}


class Table4:
    """A column for each model's raw DDIM, which is the paper's method, and one for each contender."""

    def __init__(self, cases: Cases, contenders: Sequence[Contender], device: torch.device) -> None:
        self.causal, self.contenders = cases.causal, contenders
        options, caveats = cases.options, cases.caveats
        editors = [editor for editor in cases.editors if "ddim" in editor.methods]
        self.inverters = {}
        for editor in editors:
            column = f"{editor.name}: {PAPERS_METHOD}" if len(editors) > 1 else PAPERS_METHOD
            # --steps counts here only if it was asked of ddim.
            scored = any(one.editor is editor and one.settings and one.settings.method == "ddim" for one in contenders)
            steps = options.steps if scored else None
            self.inverters[column] = editor, editor.settings("ddim", steps, guidance=options.guidance, raw=True)
        self.clip = _weights(CLIP, options.clip, lambda name: load_clip(name, device), caveats)
        self.dino = _weights(DINO, options.dino, lambda name: similarity.Dino(name, device), caveats)
        if not editors:
            caveats.not_computed["Exogenous distance"] = "It needs a model with a denoiser, to invert the pictures."

    def measured(self, batches: Iterable[Sequence[Case]]) -> dict[str, Any]:
        rows = defaultdict(list)
        for cases in batches:
            columns = [(name, algorithm_2(*inverter, cases)) for name, inverter in self.inverters.items()]
            columns += [(contender.name, _answers(contender, cases)) for contender in self.contenders]
            for index, case in enumerate(cases):
                found = self._rows(case, [answers[index] for _, answers in columns])
                for (name, _), row in zip(columns, found, strict=True):
                    rows[name].append(row)
        return {
            **estimates.summary(rows, METRICS),
            "edits": len(rows[COPY]),
            "settings": {name: asdict(settings) for name, (_, settings) in self.inverters.items()},
            "clip": self.clip.name if self.clip else None,
            "dino": self.dino.name if self.dino else None,
        }

    def _rows(self, case: Case, answers: list[Answer]) -> Iterator[Row]:
        edits, reconstructions, _ = zip(*answers, strict=True)
        if self.clip:
            # Terse, as only that style tells all states apart within CLIP's 77 tokens.
            prompts = case.factual, case.target
            texts = [caption(dict(one.state), "terse", self.causal) or one.caption or "" for one in prompts]
            factual, target = self.clip.captions(texts).cpu()
            by_clip = _embedded(self.clip, [case.picture, *edits, *reconstructions])
        if self.dino:
            by_dino = _embedded(self.dino, [case.picture, *edits])
        for edit, reconstruction, seeds in answers:
            row: Row = {"contrast": case.contrast, **seeds}
            for kind, picture in ("factual", edit), ("reconstruction", reconstruction):
                if picture is not None:
                    row[f"{kind}_psnr"] = psnr(picture, case.picture)
                    row[f"{kind}_ssim"] = similarity.ssim(picture, case.picture)
            if self.clip:
                row["clip_transfer"] = clip_score(by_clip(edit), target)
                row["clip_image_text"] = (clip_score(by_clip(case.picture), factual) + row["clip_transfer"]) / 2
                row["clip_image_image"] = cosine(by_clip(case.picture), by_clip(edit))
                if reconstruction is not None:
                    row["reconstruction_clip"] = clip_score(by_clip(reconstruction), factual)
            if self.dino:
                row["dino_image_image"] = cosine(by_dino(case.picture), by_dino(edit))
            yield row


@torch.inference_mode()
def _embedded(network: Clip | similarity.Dino, pictures: list[Pixels | None]) -> Callable[[Pixels], torch.Tensor]:
    """It looks up their unit vectors. Many of them are alike, and are embedded once."""
    distinct = {picture.tobytes(): similarity.unit(picture) for picture in pictures if picture is not None}
    vectors = dict(zip(distinct, network.pictures(torch.cat(list(distinct.values()))).cpu(), strict=True))
    return lambda picture: vectors[picture.tobytes()]


def _answers(contender: Contender, cases: Sequence[Case]) -> list[Answer]:
    again = [None] * len(cases) if contender.fixed else contender.draw([case.unchanged() for case in cases])
    return [(*pictures, {}) for pictures in zip(contender.draw(cases), again, strict=True)]


@torch.inference_mode()
def algorithm_2(editor: Editor, settings: Settings, cases: Sequence[Case]) -> list[Answer]:
    """The edit and the reconstruction, both from the factual picture's seed, and how far the truth's seed lies."""
    backbone, size = editor.model.for_method("ddim").backbone, size_of(cases[0].picture)
    before = [prompt_for(editor, case.factual) for case in cases]
    after = [prompt_for(editor, case.target) for case in cases]

    def abducted(pictures: list[Any], prompts: list[Prompt]) -> torch.Tensor:
        return editor.seeds(fit(np.stack(pictures), backbone.size_for(size)), prompts, settings.steps)

    def predicted(prompts: list[Prompt]) -> Pixels:
        denoiser = guided(backbone, backbone.condition(prompts), settings.guidance)
        latents = samplers.sample(denoiser, backbone.schedule, seeds, settings.steps, settings.solver)
        return fit(to_pixels(backbone.codec.decode(latents)), size)

    seeds = abducted([case.picture for case in cases], before)
    rows: list[Row] = [{"seed_power": _power(seed)} for seed in seeds]
    if cases[0].truth is not None:
        for row, gap in zip(rows, seeds - abducted([case.truth for case in cases], after), strict=True):
            row["exogenous_distance"] = _power(gap)
    return list(zip(predicted(after), predicted(before), rows, strict=True))


def _power(noise: torch.Tensor) -> float:
    return noise.cpu().double().square().mean().item()


def _weights(what: str, name: str | None, load: Callable[[str | None], T], caveats: Caveats) -> T | None:
    """Weights that were asked for by name must load. The usual ones may be missing."""
    if name == OFF:
        caveats.not_computed[what] = "It was turned off."
        return None
    try:
        return load(name)
    except InputError as error:
        if name:
            raise
        caveats.not_computed[what] = str(error)
        return None
