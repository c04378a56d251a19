"""Picture -> its state -> the counterfactual state -> the counterfactual picture."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from mvalign import devices
from mvalign.causal import State, counterfactuals
from mvalign.causal.changes import changes, oddities
from mvalign.contrasts.clips import Clip, ClipSource, is_clip
from mvalign.contrasts.contrast import UNEDITED, Pixels
from mvalign.contrasts.pictures import Picture, fit, open_picture
from mvalign.contrasts.pictures import Source as PictureSource
from mvalign.contrasts.pictures.scaling import Mask
from mvalign.contrasts.prompt import Prompt
from mvalign.diffusion import samplers
from mvalign.editing import clips, framing, methods, ranges, user_mask
from mvalign.editing.correction import checked
from mvalign.editing.methods import Drawn, Settings
from mvalign.editing.preprocessing import Preprocessed, preprocess
from mvalign.editing.result import Edit
from mvalign.errors import InputError, unknown
from mvalign.networks.pixels import to_pixels
from mvalign.networks.protocol import bind
from mvalign.pretrained.hub import SHIPPED, SHIPPED_CLIPS
from mvalign.reading.interpretation import Reading, interpret
from mvalign.storage import model_folder
from mvalign.storage.model_folder import Model

log = logging.getLogger(__name__)

Source = ClipSource
SWEPT_PIXELS = 2**28
SHIPPED_NAMES = {SHIPPED: "battle (shipped)", SHIPPED_CLIPS: "battle clips (shipped)"}
SHORT_OF_MEMORY = "Close what else uses it, or give --device cpu."


class Editor:
    """Answers "what would this picture look like if...?"."""

    def __init__(self, model: Model, name: str = "") -> None:
        self.model = model
        self.name = name or str(model.folder)
        self.backbone = model.backbone
        self.causal = model.causal
        self.size = model.backbone.size
        self.methods = model.methods
        self.takes_both = model.folder == SHIPPED
        """Pictures and clips."""
        self.ranges = {name: model.record.ranges.get(name, one.range) for name, one in model.causal.numbers.items()}

    @staticmethod
    def load(
        model: str | Path | None = None,
        device: str | None = None,
        precision: str = "auto",
        *,
        lora_scale: float | None = None,
    ) -> "Editor":
        """The shipped model, `shipped-clips`, a model folder, a Stable Diffusion checkpoint, or the hub id of either.

        An unfinished run opens at its last checkpoint, and any other by its path. By default it runs on the best
        device that has room for it. `lora_scale` is the strength of a LoRA, which trained at 1.
        """
        if lora_scale is not None and not math.isfinite(lora_scale):
            raise InputError(f"--lora-scale takes a number, such as 0.8, not {lora_scale}.")
        chosen = devices.choose_device(device)
        devices.check_precision(chosen, precision)
        try:
            with devices.memory_advice(SHORT_OF_MEMORY):
                loaded = model_folder.load(model, chosen, precision)
                if lora_scale is not None:
                    loaded.backbone.scale_lora(lora_scale)
                return Editor(loaded, SHIPPED_NAMES.get(loaded.folder, str(model)))
        except devices.OutOfMemoryError:
            if chosen.type == "cpu" or device not in (None, "auto"):
                raise
        log.warning("%s has no room for %s, so it runs on the processor.", chosen, model or "the shipped model")
        return Editor.load(model, "cpu", precision, lora_scale=lora_scale)

    def for_source(self, image: Source) -> "Editor":
        """Itself, except that the shipped model hands a clip on to the shipped model of clips."""
        return self._shipped_clips if self.takes_both and is_clip(image) else self

    @cached_property
    def _shipped_clips(self) -> "Editor":
        return Editor.load(SHIPPED_CLIPS, str(self.backbone.device), self.model.precision)

    @devices.memory_advice(SHORT_OF_MEMORY)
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
        mask: PictureSource | None = None,
        negative_prompt: str | None = None,
        allow_unfamiliar: bool = False,
    ) -> Edit:
        """The picture or clip in the likeliest world where `set` held. `given` states facts; the rest is read.

        Only the pixels that are white in `mask` may change. An unfamiliar picture needs `allow_unfamiliar`.
        """
        settings = self.settings(method, steps, guidance=guidance, raw=raw, seed=seed, negative_prompt=negative_prompt)
        return self.sweep(image, [self.resolve(set)], given, settings, mask=mask, allow_unfamiliar=allow_unfamiliar)[0]

    @devices.memory_advice(SHORT_OF_MEMORY)
    def sweep(
        self,
        image: Source,
        sets: Iterable[Mapping[str, object]],
        given: Mapping[str, object] | None = None,
        settings: Settings | None = None,
        *,
        mask: PictureSource | None = None,
        allow_unfamiliar: bool = False,
    ) -> list[Edit]:
        """An edit of one picture for each of several what-ifs, such as the steps of a number. It is read once."""
        editor = self.for_source(image)
        if editor is not self:
            editor.settings(settings.method if settings else None)  # It refuses a method that it lacks.
            return editor.sweep(image, sets, given, settings, mask=mask, allow_unfamiliar=allow_unfamiliar)
        asked = [self.resolve(do) for do in sets]
        facts = self.resolve(given)
        self.check_given(facts)
        picture = self._opened(image)
        most = max(1, SWEPT_PIXELS // picture.pixels[..., 0].size)
        if len(asked) > most:
            raise InputError(f"A sweep holds {most} edits of a picture as large as {picture.name}. Take fewer steps.")
        allowed = user_mask.opened(mask, picture.frames[0] if isinstance(picture, Clip) else picture)
        seen = preprocess(self.model, picture.pixels)
        # Stable Diffusion knows far more pictures than it was fine-tuned on. Only its reader does not.
        takes_any = self.backbone.conditioner.captions and len(facts) == len(self.causal.names)
        if not (seen.familiar or allow_unfamiliar or takes_any):
            raise InputError(
                f"{picture.name} is unlike the pictures that {self.name} trained on, so its edit would be a guess. "
                "Use a --model that trained on such pictures, or give --allow-unfamiliar (allow_unfamiliar=True)."
            )
        reading = self._read(seen, facts)
        return [self._answer(picture, seen, reading, do, settings or self.settings(), allowed) for do in asked]

    @devices.memory_advice(SHORT_OF_MEMORY)
    def edit_prompt(
        self,
        image: PictureSource,
        source_prompt: str | None,
        prompt: str,
        settings: Settings | None = None,
        *,
        mask: PictureSource | None = None,
    ) -> Edit:
        """Edit by captions, with a Stable Diffusion model. A twin sees the picture, and needs no `source_prompt`.

        Nothing is read from the picture, so it may be unlike those of the fine-tuning.
        """
        settings = settings or self.settings()
        self.check_prompts(source_prompt, settings)
        if source_prompt is None:
            source_prompt = UNEDITED
        picture = open_picture(image)
        prompts = Prompt(caption=source_prompt), Prompt(caption=prompt)
        allowed = user_mask.opened(mask, picture)
        return self._edit(picture, preprocess(self.model, picture.pixels), *prompts, settings, allowed)

    def check_given(self, given: State) -> None:
        """Refuse an edit that would rest on a variable that the model cannot read."""
        unread = self.model.record.unread if self.model.reader else self.causal.names
        missing = [name for name in unread if name not in given]
        if missing:
            fault = "reads some variables no better than chance" if self.model.reader else "has no reader"
            raise InputError(f"{self.name} {fault}. State {', '.join(missing)} with --given.")

    def check_prompts(self, source_prompt: str | None, settings: Settings) -> None:
        self.check_takes_prompts()
        if source_prompt is None and settings.method != "twin":
            raise InputError(
                f"With {settings.method}, --source-prompt and --prompt go together: what the picture shows, and what "
                "it should show. Only a twin takes --prompt alone."
            )

    def check_takes_prompts(self) -> None:
        if not self.backbone.conditioner.captions:
            raise InputError(f"{self.name} takes variables, not prompts. Use --set, or a Stable Diffusion --model.")

    @devices.memory_advice(SHORT_OF_MEMORY)
    def read(self, image: Source, given: Mapping[str, object] | None = None) -> Reading:
        """The state that a picture or a clip shows."""
        editor = self.for_source(image)
        if editor is not self:
            return editor.read(image, given)
        facts = self.resolve(given)
        if not self.model.reader:
            self.check_given(facts)
        return self._read(preprocess(self.model, self._opened(image).pixels), facts)

    @devices.memory_advice(SHORT_OF_MEMORY)
    def draw(self, pictures: Pixels, factual: Sequence[Prompt], target: Sequence[Prompt], settings: Settings) -> Drawn:
        """Edit a batch from prompt to prompt, with no causal reasoning. It has a size that `size_for` gives."""
        model, reader = self.model.for_method(settings.method), self.model.reader
        if reader:
            return checked(model, reader, pictures, factual, target, settings)
        return methods.draw(model.backbone, pictures, factual, target, settings)

    def size_for(self, picture: tuple[int, int], settings: Settings) -> tuple[int, int]:
        """The width and height at which `draw` takes a picture of this size."""
        return self.model.for_method(settings.method).backbone.size_for(picture)

    def any_size(self, settings: Settings) -> bool:
        """Whether `draw` takes pictures of any size, and keeps their detail."""
        return settings.method == "twin" and self.model.any_size

    @devices.memory_advice(SHORT_OF_MEMORY)
    @torch.inference_mode()
    def seeds(self, pictures: Pixels, prompts: Sequence[Prompt], steps: int) -> Tensor:
        """Abduction: the noise from which DDIM would draw each picture."""
        solver = self.settings("ddim").solver
        backbone = self.model.for_method("ddim").backbone
        denoiser = bind(backbone.network, backbone.condition(prompts))
        return samplers.invert(denoiser, backbone.schedule, backbone.encode(pictures), steps, solver)

    @devices.memory_advice(SHORT_OF_MEMORY)
    @torch.inference_mode()
    def sample(
        self, prompts: Sequence[Prompt], seed: int = 0, steps: int | None = None, guidance: float | None = None
    ) -> Pixels:
        """Parallel worlds with no input picture: each prompt, drawn from the same noise."""
        if steps is None:
            steps = self.model.edit.sample_steps
        settings = self.settings("ddim", steps, guidance=guidance, seed=seed)
        backbone = self.model.for_method("ddim").backbone
        generator = torch.Generator().manual_seed(seed)
        noise = torch.randn(1, *backbone.codec.latent_shape(backbone.size), generator=generator).to(backbone.device)
        denoiser = methods.guided(backbone, backbone.condition(prompts), settings.guidance)
        seeds = noise.repeat_interleave(len(prompts), 0)
        from_pure_noise = replace(settings.solver, most_noise=None)
        latents = samplers.sample(denoiser, backbone.schedule, seeds, settings.steps, from_pure_noise)
        return to_pixels(backbone.codec.decode(latents))

    def settings(
        self,
        method: str | None = None,
        steps: int | None = None,
        *,
        guidance: float | None = None,
        raw: bool = False,
        seed: int = 0,
        negative_prompt: str | None = None,
    ) -> Settings:
        """These choices, checked, with the model's own defaults for the rest."""
        method = method or self.methods[0]
        if method not in methods.METHODS:
            raise unknown("method", method, methods.METHODS)
        if method not in self.methods:
            raise InputError(f"{self.name} was not trained for {method}. Use {' or '.join(self.methods)}.")
        if method == "twin" and guidance not in (None, 1):
            raise InputError("twin takes no guidance. Use it with another --method.")
        model = self.model.for_method(method)
        defaults = Settings.of(model.edit, method)
        if guidance is None:
            guidance = defaults.guidance
        if not (math.isfinite(guidance) and guidance >= 0 and 0 <= seed < 2**63):
            raise InputError(f"Guidance and seed must be numbers from 0 up, not {guidance} and {seed}.")
        if steps is None:
            steps = defaults.steps
        model.backbone.schedule.timesteps(steps)
        if negative_prompt:
            self.check_takes_prompts()
            if guidance == 1:
                advice = "Use another --method." if method == "twin" else "Give a --guidance over 1."
                raise InputError(f"--negative-prompt works through guidance, and this edit has none. {advice}")
        return replace(defaults, steps=steps, guidance=guidance, raw=raw, seed=seed, negative_prompt=negative_prompt)

    def resolve(self, settings: Mapping[str, object] | None) -> State:
        """Users' names and values in the model's spelling. A value that it never trained on is refused."""
        if settings and not self.causal.names:
            raise InputError(f"{self.name} has no variables to set. Edit with --source-prompt and --prompt.")
        resolved = self.causal.resolve(settings)
        ranges.refuse_far(self.ranges, resolved, self.name)
        for name, value in resolved.items():
            known = self.values(name)
            if name not in self.ranges and value not in known:
                raise InputError(f"{self.name} never trained on {name}={value}. It knows {', '.join(known)}.")
        return resolved

    def values(self, name: str) -> tuple[str, ...]:
        """The values of a variable that the model trained on. A number has none, and is in `ranges`."""
        variable = self.causal[name]
        return tuple(self.model.record.values.get(variable.name, variable.values))

    def describe(self) -> dict[str, Any]:
        """What can be asked of this model, as plain data."""
        variables: dict[str, dict[str, Any]] = {}
        for name, variable in self.causal.variables.items():
            variables[name] = {
                "values": self.values(name),
                "causes": variable.parents,
                "aliases": [alias for alias, meant in self.causal.aliases.items() if meant == name],
                "value_aliases": dict(variable.aliases),
            }
            if name in self.ranges:
                variables[name]["range"] = self.ranges[name]
        return {
            "model": self.name,
            "backbone": self.model.record.backbone,
            "size": self.size,
            "methods": self.methods,
            "any_size": self.model.any_size,
            **(self.backbone.clips.timing._asdict() if self.backbone.clips else {}),
            "variables": variables,
        }

    def _opened(self, source: Source) -> Picture | Clip:
        spec = self.backbone.clips
        if is_clip(source):
            if spec:
                return clips.opened(source, spec, self.name)
            name = source if isinstance(source, str | Path) else "This"
            raise InputError(
                f"{name} is an animation, a video or a folder of frames, and {self.name} edits pictures. "
                "Give a --model that trained on clips, or save the frames that you want as pictures."
            )
        picture = open_picture(cast(PictureSource, source))
        if spec:
            raise InputError(f"{picture.name} is one picture, and {self.name} edits clips of {spec.timing}.")
        return picture

    def _read(self, seen: Preprocessed, given: State) -> Reading:
        record = self.model.record
        reading = interpret(self.causal, seen.output, given, [*record.unshown, *record.unread])
        notes = reading.notes
        if seen.doubted and seen.familiar and len(given) < len(self.causal.names):
            notes += ("The picture is at the edge of what the model trained on, and may be misread. Check its state.",)
        return replace(reading, notes=notes, familiar=seen.familiar, doubted=seen.doubted)

    def _answer(
        self,
        picture: Picture | Clip,
        seen: Preprocessed,
        reading: Reading,
        do: State,
        settings: Settings,
        allowed: Mask | None,
    ) -> Edit:
        factual, best = reading.state, next(counterfactuals(self.causal, reading.state, do))
        prompts = Prompt(factual, estimated=bool(reading.intervals)), Prompt(best.state)
        if isinstance(picture, Clip):
            edit = self._edit_clip(picture, seen, *prompts, settings, allowed)
        else:
            edit = self._edit(picture, seen, *prompts, settings, allowed)
        odd = *oddities(self.causal, factual, best.state, do), *ranges.notes_on(self.ranges, best.state)
        return replace(
            edit,
            factual=factual,
            counterfactual=best.state,
            probability=reading.probability * best.probability,
            changes=changes(self.causal, factual, best.state, do),
            inferred=reading.inferred,
            notes=(*edit.notes, *reading.notes, *odd),
            intervals=reading.intervals,
        )

    def _edit_clip(
        self, clip: Clip, seen: Preprocessed, factual: Prompt, target: Prompt, settings: Settings, allowed: Mask | None
    ) -> Edit:
        drawn = Drawn(seen.pixels[None], np.zeros((1, *seen.pixels.shape[:-1]), bool))
        if factual != target or settings.raw:
            drawn = self.draw(drawn.pictures, [factual], [target], settings)
        frames, masks = [], []
        for frame, edited, changed in zip(clip.frames, drawn.pictures[0], drawn.masks[0], strict=True):
            image, mask = frame.restored(edited, changed)
            if allowed is not None:
                image, mask = user_mask.confined(frame, image, allowed), mask & allowed
            frames.append(image)
            masks.append(mask)
        edit = Edit(frames[0], np.stack(masks), familiar=seen.familiar)
        return replace(edit, frames=tuple(frames), durations=tuple(clip.durations), video=clip.video)

    def _edit(
        self,
        picture: Picture,
        seen: Preprocessed,
        factual: Prompt,
        target: Prompt,
        settings: Settings,
        allowed: Mask | None,
    ) -> Edit:
        notes: tuple[str, ...] = ()
        if seen.box != framing.whole(picture.pixels) and not self.any_size(settings):
            (width, height), (left, top) = seen.box.size, seen.box[:2]
            notes = (f"The frame was found at ({left}, {top}), {width} x {height} pixels large, and edited in place.",)
        if factual == target and not (settings.raw or settings.negative_prompt):
            image, mask = picture.image.copy(), np.zeros(picture.size[::-1], bool)
        elif self.any_size(settings):
            drawn = self.draw(picture.pixels[None], [factual], [target], settings)
            image, mask = picture.restored(drawn.pictures[0], drawn.masks[0])
        else:
            pixels, size = seen.pixels, self.size_for(seen.box.size, settings)
            if size != self.size:
                pixels = fit(framing.cut(picture.pixels, seen.box), size)
            drawn = self.draw(pixels[None], [factual], [target], settings)
            image, mask = framing.restored(picture, seen.box, drawn.pictures[0], drawn.masks[0])
        if allowed is not None:
            image, mask = user_mask.confined(picture, image, allowed), mask & allowed
        return Edit(image, mask, notes=notes, familiar=seen.familiar)
