import io
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from mvalign.causal.changes import Change
from mvalign.game import GameContrasts
from mvalign.web.story import story
from tests.support.browser import visit


@pytest.fixture(scope="module")
def address(editor, shieldless):
    from mvalign.web.playground import build, launch

    page = build(editor, lambda: GameContrasts(1, size=128)[0].worlds[0].picture)
    yield launch(page)
    page.close()


def test_a_dropped_picture_is_edited_in_the_browser(address, editor, frame):
    assert address.startswith("http://127.0.0.1:")
    wanted = editor.edit(frame, set={"shield": 1})
    with visit(address) as page:
        page.wait_for_selector("#after img", timeout=90_000)  # The fresh frame's edit.
        page.click("#before button[aria-label='Remove Image']")
        page.wait_for_selector("#after img", state="detached")
        page.set_input_files("#before input[type=file]", frame)
        page.wait_for_function("document.querySelector('#after img')?.naturalWidth == 64", timeout=60_000)
        after, mask = (page.request.get(page.get_attribute(f"#{name} img", "src")).body() for name in ("after", "mask"))
        assert np.array_equal(Image.open(io.BytesIO(after)), wanted.image)
        assert np.array_equal(np.asarray(Image.open(io.BytesIO(mask))) > 0, wanted.mask)
        assert "opponent_has_shield: 0 → 1" in page.inner_text("#story")
        assert not page.problems
        assert not page.outside


def test_eight_clients_at_once_each_get_their_own_answer(address, editor, tmp_path):
    from gradio_client import Client, handle_file

    start, lands = threading.Barrier(8), ("forest", "desert", "tundra")

    def ask(number):
        world, path = GameContrasts(8, seed=8)[number].worlds[0], tmp_path / str(number) / "frame.png"
        land = lands[lands.index(world.state["background"]) - 1]
        path.parent.mkdir()
        Image.fromarray(world.picture).save(path)
        client = Client(address, verbose=False, download_files=path.parent)
        start.wait(120)
        after, _, _ = client.predict(handle_file(path), "background", land, api_name="/edit")
        client.close()
        return np.array_equal(Image.open(after), editor.edit(path, set={"background": land}).image)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(8))) == [True] * 8


def test_users_names_and_values_stay_text(editor, shieldless):
    edit = editor.edit(shieldless.picture, set={"shield": 1})
    html = story(replace(edit, changes=(Change("<i>", "<i>", "<i>", ("<i>",)),), notes=("<i>",), factual={"a": "<i>"}))
    assert html.count("&lt;i&gt;") == 6
    assert "<i>" not in html
