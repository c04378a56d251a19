"""The text term of Eq. 12: the counterfactual that the model predicts should look like its caption."""

from collections.abc import Callable

from torch import Tensor

from mvalign.diffusion.backbone import Backbone, Prompt
from mvalign.diffusion.clip import Clip
from mvalign.diffusion.training.batches import Batch


class TextTerm:
    def __init__(self, backbone: Backbone, captions: Callable[[Prompt], str], clip: Clip) -> None:
        self.backbone, self.captions, self.clip = backbone, captions, clip

    def __call__(self, predicted: Tensor, batch: Batch) -> Tensor:
        """1 - CLIP's cosine (I.9), a value a pair, from the clean latents (pair, world, channel, y, x).

        A pair whose caption was dropped was not told what to draw, and counts as 0.
        """
        captions = [self.captions(prompt) for prompt in batch.prompts[1::2]]
        told, values = [index for index, caption in enumerate(captions) if caption], 0 * predicted[:, 1, 0, 0, 0]
        if told:
            pictures = self.clip.pictures((self.backbone.decode(predicted[told, 1]) + 1) / 2)
            values[told] = 1 - (pictures * self.clip.captions([captions[index] for index in told])).sum(1)
        return values
