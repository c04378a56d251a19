"""From prompts to captions, and from captions to what the UNet attends to."""

import functools
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from mvalign.backbones.cache import Cache
from mvalign.backbones.conditioners import Conditioner
from mvalign.backbones.stable import anchors
from mvalign.backbones.stable.config import CaptionStyle
from mvalign.causal import CausalModel
from mvalign.contrasts.captions import caption
from mvalign.contrasts.contrast import ContrastSource
from mvalign.contrasts.prompt import Prompt
from mvalign.diffusion.tensors import Tree, each, leading, sent

log = logging.getLogger(__name__)

SURVEYED = 1000
"""Contrasts of a source that is not a table."""
SHOWN = 3


@dataclass
class Captions:
    style: CaptionStyle
    causal: CausalModel
    column: dict[str, str] = field(default_factory=dict)
    warned: bool = False

    def __call__(self, prompt: Prompt) -> str:
        if prompt.caption is not None and (self.style == "column" or not prompt.state):
            return prompt.caption
        if self.style != "column":
            return caption(dict(prompt.state), self.style, self.causal)
        terse = caption(dict(prompt.state), "terse", self.causal)
        if prompt.state and terse not in self.column and not self.warned:
            self.warned = True
            log.warning("No caption in the training table has this state, so it is described as %r.", terse)
        return self.column.get(terse, terse)

    def learn_column(self, source: ContrastSource) -> None:
        """Keep each state's commonest caption, so that an edit by variables speaks the table's language."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for _, prompt in prompts_of(source):
            if prompt.state and prompt.caption is not None:
                counts[caption(dict(prompt.state), "terse", self.causal)][prompt.caption] += 1
        self.column = {state: count.most_common(1)[0][0] for state, count in counts.items()}


def prompts_of(source: Any) -> Iterator[tuple[str, Prompt]]:
    """Each world's prompt, and where a user finds it."""
    if hasattr(source, "rows"):
        for index in range(len(source)):
            for row, state, text in zip(source.rows(index), source.states(index), source.captions(index), strict=True):
                yield f"row {row}", Prompt(state, text)
    else:
        for index in range(min(len(source), SURVEYED)):
            contrast = source[index]
            for world in contrast.worlds:
                yield f"contrast {contrast.id}", Prompt.of(world)


class TextEncoder:
    def __init__(self, tokenizer: Any, model: Any, cache: Cache) -> None:
        self.tokenizer, self.model, self.cache = tokenizer, model, cache
        self.limit = model.config.max_position_embeddings
        self.warns = True
        """Of each caption that is cut, unless `report_cuts` has spoken for all."""

    def __call__(self, captions: Sequence[str]) -> Tree:
        """(batch, token, width). Each is encoded alone, so that its batch cannot change its rounding."""
        found = {
            text: self.cache.get(text.encode(), functools.partial(self._encode, text))
            for text in dict.fromkeys(captions)
        }
        return torch.stack([sent(found[text], self.model.device) for text in captions]).float()

    def lost(self, text: str) -> str:
        """The end of a caption that the encoder never sees, unless that is only its full stop."""
        tokens = self.tokenizer(text, add_special_tokens=False, verbose=False).input_ids
        end = self.tokenizer.decode(tokens[self.limit - 2 :])
        return end if end.strip(" .") else ""

    def report_cuts(self, source: ContrastSource, captions: Captions) -> None:
        lost, cut, count = functools.cache(self.lost), [], 0
        for place, prompt in prompts_of(source):
            count += 1
            end = lost(captions(prompt))
            if end:
                cut.append((place, end))
        self.warns = False
        if not cut:
            return
        lines = [f"{len(cut):,} of {count:,} captions are cut at CLIP's {self.limit} tokens."]
        for place, end in cut[:SHOWN]:
            lines.append(f"  {place} loses {end[:100]!r}")
        rest = [place.split(" ", 1)[1] for place, _ in cut[SHOWN:]]
        if len(rest) > 20:
            rest[20:] = ["..."]
        if rest:
            lines.append(f"  and so do {', '.join(rest)}")
        log.warning("%s", "\n".join(lines))

    @torch.no_grad()
    def _encode(self, text: str) -> Tensor:
        if self.warns and (end := self.lost(text)):
            self.warns = False
            log.warning("The caption is cut at CLIP's %d tokens, and loses %r.", self.limit, end[:100])
        states = self._states(text)
        return states.half() if self.cache.folder else states  # 118 kB a caption.

    def _states(self, text: str) -> Tensor:
        return self.model(self._tokens(self.tokenizer, text))[0][0]

    def _tokens(self, tokenizer: Any, text: str) -> Tensor:
        tokens = tokenizer(text, padding="max_length", max_length=self.limit, truncation=True, return_tensors="pt")
        return tokens.input_ids.to(self.model.device)


class TwoEncoders(TextEncoder):
    """SDXL's. A condition is the last layer but one of both, side by side, and the second's summary of the caption."""

    def __init__(self, tokenizers: Sequence[Any], models: Sequence[Any], cache: Cache, *, zero_empty: bool) -> None:
        super().__init__(tokenizers[0], models[0], cache)
        self.tokenizers, self.models, self.zero_empty = tokenizers, models, zero_empty

    def __call__(self, captions: Sequence[str]) -> Tree:
        packed, width = super().__call__(captions), self.models[1].config.projection_dim
        for index, text in enumerate(captions):
            if self.zero_empty and not text:
                packed[index] = 0
        return packed[:, :-width].unflatten(1, (self.limit, -1)), packed[:, -width:]

    def _states(self, text: str) -> Tensor:
        """As one vector, which the cache can hold."""
        first, second = (
            model(self._tokens(tokenizer, text), output_hidden_states=True)
            for tokenizer, model in zip(self.tokenizers, self.models, strict=True)
        )
        states = torch.cat([first.hidden_states[-2], second.hidden_states[-2]], -1)
        return torch.cat([states.flatten(), second.text_embeds[0]])


class Text(Conditioner):
    """A prompt's caption, encoded. Numbers get a blend of the encodings of round values."""

    captions: Captions

    def __init__(self, captions: Captions, encoder: TextEncoder) -> None:
        self.captions = captions
        self.encoder = encoder

    def __call__(self, prompts: Sequence[Prompt]) -> Tree:
        if not self.captions.causal.numbers or self.captions.style == "column":
            return self.encoder([self.captions(prompt) for prompt in prompts])
        return tree_map(lambda *tensors: torch.stack(tensors), *map(self._blended, prompts))

    def _blended(self, prompt: Prompt) -> Tree:
        corners, shares = zip(*anchors.blend(self.captions.causal, prompt), strict=True)
        weights = sent(torch.tensor(shares), self.encoder.model.device)
        encoded = self.encoder([self.captions(corner) for corner in corners])
        return each(lambda tensor: (tensor * leading(weights, tensor)).sum(0), encoded)
