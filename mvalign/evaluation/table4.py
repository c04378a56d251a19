"""The rows of the paper's Table 4. None compares an edit with the truth, so the references stand beside them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from mvalign.causal import CausalModel
from mvalign.contrasts.captions import caption
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures.scaling import fit, size_of
from mvalign.contrasts.prompt import Prompt
from mvalign.diffusion import samplers
from mvalign.editing.editor import Editor
from mvalign.editing.methods import Settings, guided
from mvalign.errors import InputError
from mvalign.evaluation import similarity
from mvalign.evaluation.cases import Case
from mvalign.evaluation.caveats import Caveats
from mvalign.evaluation.contenders import Contender, Request, prompt_for
from mvalign.evaluation.estimates import Row
from mvalign.evaluation.options import OFF, Options
from mvalign.evaluation.similarity import Embeddings, clip_score, cosine
from mvalign.networks.pixels import to_pixels
from mvalign.networks.protocol import bind
from mvalign.pretrained.clip import load_clip

T = TypeVar("T")
CLIP, DINO = "CLIP", "DINOv2"
PAPERS_METHOD = "Algorithm 2"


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

    def __init__(
        self,
        causal: CausalModel,
        contenders: Sequence[Contender],
        options: Options,
        device: torch.device,
        caveats: Caveats,
    ) -> None:
        self.causal, self.contenders = causal, contenders
        self.rows: dict[str, list[Row]] = defaultdict(list)
        editors = list(dict.fromkeys(contender.editor for contender in contenders if contender.editor))
        editors = [editor for editor in editors if "ddim" in editor.methods]
        self.inverters = {}
        for editor in editors:
            column = f"{editor.name}: {PAPERS_METHOD}" if len(editors) > 1 else PAPERS_METHOD
            self.inverters[column] = editor, _ddim(editor, contenders, options)
        self.clip = _weights(CLIP, options.clip, lambda name: load_clip(name, device), caveats)
        self.dino = _weights(DINO, options.dino, lambda name: similarity.load_dino(name, device), caveats)
        self.by_clip, self.by_dino = (Embeddings(net.pictures) if net else None for net in (self.clip, self.dino))
        if not editors:
            caveats.not_computed["Exogenous distance"] = "It needs a model with a denoiser, to invert the pictures."

    def add(self, cases: Sequence[Case]) -> None:
        drawn: dict[str, Sequence[tuple[Pixels, Pixels | None, Row]]] = {
            name: algorithm_2(editor, settings, cases) for name, (editor, settings) in self.inverters.items()
        }
        for contender in self.contenders:
            unchanged = [Request(case.picture, case.factual, case.factual) for case in cases]
            again = contender.draw(unchanged) if contender.draw else [None] * len(cases)
            drawn[contender.name] = [(*pair, {}) for pair in zip(contender.told(cases), again, strict=True)]
        for index, case in enumerate(cases):
            texts = self.clip.captions([self._caption(case.factual), self._caption(case.target)]) if self.clip else None
            for name, answers in drawn.items():
                edit, reconstruction, seeds = answers[index]
                self.rows[name].append(self._row(case, edit, reconstruction, texts) | seeds)
            for embeddings in filter(None, (self.by_clip, self.by_dino)):
                embeddings.forget()

    def _row(self, case: Case, edit: Pixels, reconstruction: Pixels | None, texts: torch.Tensor | None) -> Row:
        row: Row = {"contrast": case.contrast}
        for kind, picture in ("factual", edit), ("reconstruction", reconstruction):
            if picture is not None:
                row[f"{kind}_psnr"] = similarity.psnr(picture, case.picture)
                row[f"{kind}_ssim"] = similarity.ssim(picture, case.picture)
        seen = self.by_clip
        if seen and texts is not None:
            factual, target = texts.cpu()
            row["clip_transfer"] = clip_score(seen(edit), target)
            row["clip_image_text"] = (clip_score(seen(case.picture), factual) + row["clip_transfer"]) / 2
            row["clip_image_image"] = cosine(seen(case.picture), seen(edit))
            if reconstruction is not None:
                row["reconstruction_clip"] = clip_score(seen(reconstruction), factual)
        if self.by_dino:
            row["dino_image_image"] = cosine(self.by_dino(case.picture), self.by_dino(edit))
        return row

    def _caption(self, prompt: Prompt) -> str:
        """Terse, as only that style tells all states apart within CLIP's 77 tokens."""
        return caption(dict(prompt.state), "terse", self.causal) or prompt.caption or ""


@torch.inference_mode()
def algorithm_2(editor: Editor, settings: Settings, cases: Sequence[Case]) -> list[tuple[Pixels, Pixels, Row]]:
    """The edit and the reconstruction, both from the factual picture's seed, and how far the truth's seed lies."""
    backbone, size = editor.model.for_method("ddim").backbone, size_of(cases[0].picture)
    bucket = backbone.size_for(size)
    schedule, steps, solver = backbone.schedule, settings.steps, settings.solver
    before = [prompt_for(editor, case.factual) for case in cases]
    after = [prompt_for(editor, case.target) for case in cases]
    factual, target = backbone.condition(before), backbone.condition(after)
    latents = backbone.encode(np.stack([fit(case.picture, bucket) for case in cases]))
    abducting, predicting = bind(backbone.network, factual), guided(backbone, target, settings.guidance)
    seeds, edited = samplers.counterfactual(abducting, predicting, schedule, latents, steps, solver)
    again = samplers.sample(guided(backbone, factual, settings.guidance), schedule, seeds, steps, solver)
    rows: list[Row] = [{"seed_power": _power(seed)} for seed in seeds]
    truths = [fit(case.truth, bucket) for case in cases if case.truth is not None]
    if truths:
        for row, gap in zip(rows, seeds - editor.seeds(np.stack(truths), after, steps), strict=True):
            row["exogenous_distance"] = _power(gap)

    def pictures(latents: torch.Tensor) -> list[Pixels]:
        return [fit(picture, size) for picture in to_pixels(backbone.codec.decode(latents))]

    return list(zip(pictures(edited), pictures(again), rows, strict=True))


def _power(noise: torch.Tensor) -> float:
    return noise.cpu().double().square().mean().item()


def _ddim(editor: Editor, contenders: Sequence[Contender], options: Options) -> Settings:
    """`--steps` counts here only if it was asked of ddim."""
    scored = any(c.editor is editor and c.settings and c.settings.method == "ddim" for c in contenders)
    return editor.settings("ddim", options.steps if scored else None, guidance=options.guidance, raw=True)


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
