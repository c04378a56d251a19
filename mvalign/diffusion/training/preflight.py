"""What can be refused before any long work: before the data is checked, and before weights are fetched or loaded."""

from mvalign.diffusion import stable
from mvalign.diffusion.stable.base import Base
from mvalign.diffusion.training.config import OPENJOURNEY, Config
from mvalign.diffusion.training.data import TrainingData
from mvalign.errors import InputError, require


def check_config(config: Config) -> None:
    """No key asks for what its backbone cannot do, which would otherwise be passed over in silence."""
    if config.base:
        if config.pocket != Config().pocket:
            raise InputError("The pocket keys do not apply to Stable Diffusion. Drop them, or --base.")
        if config.edit.method == "twin":
            raise InputError("edit.method=twin needs the pocket backbone. With --base, use replay or ddim.")
    elif config.loss.text:
        raise InputError("loss.text compares a picture with its caption, so it needs Stable Diffusion. Give --base.")
    elif config.stable.lora_rank or config.stable.clip or config.stable.captions != "terse":
        raise InputError(f"The stable keys need Stable Diffusion. Give --base, such as {OPENJOURNEY}.")


def check_sources(config: Config) -> None:
    """The base is there and of a kind that we take, and so are CLIP's weights if the text term needs them."""
    if not config.base:
        return
    stable.check_installed()
    Base.find(config.base, weights=False)
    if config.loss.text:
        require("stable", "loss.text", "open_clip")
        from mvalign.diffusion.clip import locate_clip

        try:
            locate_clip(config.stable.clip)
        except InputError as error:
            raise InputError(f"{error} Or train without the text term: loss.text=0") from None


def check_data(config: Config, data: TrainingData) -> None:
    """The data has what the backbone is conditioned on."""
    if not (config.base or data.train.causal.names):
        raise InputError("These pictures have captions and no variables, so they need Stable Diffusion. Give --base.")
    if config.base and config.stable.captions == "column" and data.train[0].worlds[0].caption is None:
        raise InputError("stable.captions=column needs --data whose table has a caption column.")
