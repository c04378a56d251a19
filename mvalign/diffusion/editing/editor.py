"""Picture -> its state -> the counterfactual state -> the counterfactual picture."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from mvalign.causal import State, counterfactuals
from mvalign.causal.changes import Change, changes, oddities
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures import Picture, fit, open_picture
from mvalign.diffusion import model_folder, samplers
from mvalign.diffusion.devices import best_device
from mvalign.diffusion.editing import methods
from mvalign.diffusion.editing.methods import Drawn, Settings
from mvalign.diffusion.editing.reader import Reading
from mvalign.diffusion.model_folder import Model
from mvalign.diffusion.prompt import Prompt
from mvalign.diffusion.tensors import to_pixels
from mvalign.errors import InputError, unknown

log = logging.getLogger(__name__)

Source = Image.Image | Path | str | Pixels


@dataclass(frozen=True)
class Edit:
    image: Image.Image
    mask: NDArray[np.bool_]
    """(height, width): outside it, `image` has the input's pixels."""
    factual: State = field(default_factory=dict)
    counterfactual: State = field(default_factory=dict)
    probability: float = 1.0
    """Of this counterfactual state, given the factual one."""
    changes: tuple[Change, ...] = ()
    """Causes before their effects."""
    inferred: tuple[str, ...] = ()
    """Factual variables that the picture did not settle."""
    notes: tuple[str, ...] = ()
    familiar: bool = True
    """False for a picture that is unlike the training data."""


class Editor:
    """Answers "what would this picture look like if...?"."""

    def __init__(self, model: Model, name: str = "") -> None:
        self.model, self.name = model, name or str(model.folder)
        self.backbone, self.causal, self.size = model.backbone, model.causal, model.backbone.size
        self.methods = methods.supported(model.backbone, model.edit)

    @staticmethod
    def load(model: str | Path | None = None, device: str | None = None) -> "Editor":
        """The shipped model, a model folder, a Stable Diffusion checkpoint, or the hub id of either."""
        loaded = model_folder.load(model, torch.device(device) if device else best_device())
        return Editor(loaded, "battle (shipped)" if model is None else str(model))

    def edit(
        self,
        image: Source,
        set: Mapping[str, object],
        given: Mapping[str, object] | None = None,
        method: str | None = None,
        steps: int | None = None,
        *,
        guidance: float | None = None,
        raw: bool = False,
        seed: int = 0,
    ) -> Edit:
        """The picture in the likeliest world where `set` held. `given` states facts; the rest is read."""
        settings, do = self.settings(method, steps, guidance=guidance, raw=raw, seed=seed), self.resolve(set)
        picture = open_picture(image)
        pixels = fit(picture.pixels, self.size)
        reading = self._read(pixels, self.resolve(given))
        best = next(counterfactuals(self.causal, reading.state, do))
        edit = self._edit(picture, pixels, Prompt(reading.state), Prompt(best.state), settings)
        return replace(
            edit,
            factual=reading.state,
            counterfactual=best.state,
            probability=best.probability,
            changes=changes(self.causal, reading.state, best.state, do),
            inferred=reading.inferred,
            notes=oddities(self.causal, reading.state, best.state, do),
        )

    def edit_prompt(self, image: Source, source_prompt: str, prompt: str, settings: Settings | None = None) -> Edit:
        """Edit by captions, with a Stable Diffusion model."""
        self.check_takes_prompts()
        picture, prompts = open_picture(image), (Prompt(caption=source_prompt), Prompt(caption=prompt))
        return self._edit(picture, fit(picture.pixels, self.size), *prompts, settings or self.settings())

    def check_takes_prompts(self) -> None:
        if not self.backbone.captions:
            raise InputError(f"{self.name} takes variables, not prompts. Use --set, or a Stable Diffusion --model.")

    def read(self, image: Source, given: Mapping[str, object] | None = None) -> Reading:
        """The state that a picture shows."""
        return self._read(fit(open_picture(image).pixels, self.size), self.resolve(given))

    def draw(self, pictures: Pixels, factual: Sequence[Prompt], target: Sequence[Prompt], settings: Settings) -> Drawn:
        """Edit a batch of the model's size from prompt to prompt, with no reading and no causal reasoning."""
        return methods.draw(self.model.for_method(settings.method).backbone, pictures, factual, target, settings)

    @torch.inference_mode()
    def seeds(self, pictures: Pixels, prompts: Sequence[Prompt], steps: int) -> Tensor:
        """Abduction: the noise from which DDIM would draw each picture."""
        backbone, solver = self.model.for_method("ddim").backbone, self.settings("ddim").solver
        denoiser = samplers.bind(backbone.network, backbone.condition(prompts))
        return samplers.invert(denoiser, backbone.schedule, backbone.encode(pictures), steps, solver)

    @torch.inference_mode()
    def sample(
        self, prompts: Sequence[Prompt], seed: int = 0, steps: int | None = None, guidance: float | None = None
    ) -> Pixels:
        """Parallel worlds with no input picture: each prompt, drawn from the same noise."""
        backbone = self.model.for_method("ddim").backbone
        settings = self.settings("ddim", steps, guidance=guidance, seed=seed)
        generator = torch.Generator().manual_seed(seed)
        noise = torch.randn(1, *backbone.latent_shape, generator=generator).to(backbone.device)
        denoiser = methods.guided(backbone, backbone.condition(prompts), settings.guidance)
        seeds = noise.repeat(len(prompts), 1, 1, 1)
        latents = samplers.sample(denoiser, backbone.schedule, seeds, settings.steps, settings.solver)
        return to_pixels(backbone.decode(latents))

    def settings(
        self,
        method: str | None = None,
        steps: int | None = None,
        *,
        guidance: float | None = None,
        raw: bool = False,
        seed: int = 0,
    ) -> Settings:
        """These choices, checked, with the model's own defaults for the rest."""
        method = method or self.model.edit.method or self.methods[0]
        if method not in methods.METHODS:
            raise unknown("method", method, methods.METHODS)
        if method not in self.methods:
            raise InputError(f"{self.name} was not trained for {method}. Use {' or '.join(self.methods)}.")
        if method == "twin" and guidance not in (None, 1):
            raise InputError("twin takes no guidance. Use it with another --method.")
        model = self.model.for_method(method)
        defaults = methods.default_settings(model.backbone, model.edit, method)
        if guidance is None:
            guidance = defaults.guidance
        if not (math.isfinite(guidance) and guidance >= 0 and 0 <= seed < 2**63):
            raise InputError(f"Guidance and seed must be numbers from 0 up, not {guidance} and {seed}.")
        if steps is None:
            steps = defaults.steps
        model.backbone.schedule.timesteps(steps)
        return replace(defaults, steps=steps, guidance=guidance, raw=raw, seed=seed)

    def resolve(self, settings: Mapping[str, object] | None) -> State:
        """Users' names and values in the model's spelling. A value that it never trained on is refused."""
        if settings and not self.causal.names:
            raise InputError(f"{self.name} has no variables to set. Edit with --source-prompt and --prompt.")
        resolved = self.causal.resolve(settings)
        for name, value in resolved.items():
            known = self.values(name)
            if value not in known:
                raise InputError(f"{self.name} never trained on {name}={value}. It knows {', '.join(known)}.")
        return resolved

    def values(self, name: str) -> tuple[str, ...]:
        """The values of a variable that the model trained on."""
        variable = self.causal[name]
        return tuple(self.model.record.values.get(variable.name, variable.values))

    def describe(self) -> dict[str, Any]:
        """What can be asked of this model, as plain data."""
        variables = {}
        for name, variable in self.causal.variables.items():
            variables[name] = {
                "values": self.values(name),
                "causes": variable.parents,
                "aliases": [alias for alias, meant in self.causal.aliases.items() if meant == name],
                "value_aliases": dict(variable.aliases),
            }
        return {
            "model": self.name,
            "backbone": self.model.record.backbone,
            "size": self.size,
            "methods": self.methods,
            "variables": variables,
        }

    def _read(self, pixels: Pixels, given: State) -> Reading:
        missing = [name for name in self.causal.names if name not in given]
        if not missing:
            return Reading({name: given[name] for name in self.causal.names}, dict.fromkeys(given, 1.0))
        if not self.model.reader:
            raise InputError(f"{self.name} has no reader. State {', '.join(missing)} with --given.")
        return self.model.reader.read(pixels, given)

    def _edit(self, picture: Picture, pixels: Pixels, factual: Prompt, target: Prompt, settings: Settings) -> Edit:
        familiarity = self.model.record.familiarity
        familiar = not familiarity or familiarity.knows(pixels)
        if not familiar:
            log.warning("%s is unlike the pictures that %s trained on. Expect a poor edit.", picture.name, self.name)
        if factual == target and not settings.raw:
            return Edit(picture.image.copy(), np.zeros(picture.size[::-1], bool), familiar=familiar)
        drawn = self.draw(pixels[None], [factual], [target], settings)
        return Edit(*picture.restored(drawn.pictures[0], drawn.masks[0]), familiar=familiar)
