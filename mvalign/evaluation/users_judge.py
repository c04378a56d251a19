"""A user's own judge: any function from a picture to the values that it shows."""

from collections.abc import Callable, Mapping, Sequence

from PIL import Image

from mvalign.causal import CausalModel, State
from mvalign.contrasts.contrast import Pixels
from mvalign.errors import InputError
from mvalign.foreign import users_code

JudgeFunction = Callable[[Image.Image], Mapping[str, object]]
"""`function(picture)` returns some or all of the variables, and the same ones each time."""


class UsersJudge:
    steps = None

    def __init__(self, function: JudgeFunction, causal: CausalModel, example: Pixels) -> None:
        """It is tried on the example at once, so that a fault does not wait for the scoring."""
        self.function, self.causal, self.name = function, causal, getattr(function, "__name__", "judge").strip("<>")
        self.names = tuple(self._answer(example))

    def read(self, pictures: Sequence[Pixels]) -> list[State]:
        states = [self._answer(picture) for picture in pictures]
        for state in states:
            if state.keys() != set(self.names):
                raise InputError(f"{self.name} gave {', '.join(self.names)} once, and then {', '.join(state)}.")
        return states

    def _answer(self, picture: Pixels) -> State:
        with users_code(self.name):
            answer = self.function(Image.fromarray(picture))
        if not (isinstance(answer, Mapping) and answer):
            example = f'{{"{self.causal.names[0]}": ...}}'
            raise InputError(f"{self.name} must return a dict of variables, such as {example}, not {answer!r:.60}.")
        try:
            return self.causal.resolve({name: _plain(value) for name, value in answer.items()})
        except InputError as error:
            raise InputError(f"In the answer of {self.name}: {error}") from None


def _plain(value: object) -> object:
    """A tensor or an array of one element as that element."""
    try:
        return value.item()  # type: ignore[attr-defined]
    except (AttributeError, ValueError, RuntimeError):
        return value
