import io
import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from mvalign.causal.changes import Change
from mvalign.game import GameContrasts
from mvalign.web import story
from mvalign.web.session import Session, Step
from tests.support.browser import DESKTOP, PHONE, overflows, visit
from tests.support.strangers import photographs

LANDS = ("forest", "desert", "tundra")
SHIELD = "opponent_has_shield"
HEAVY = {"opponent_weapon_class": "heavy"}


@pytest.fixture(scope="module")
def address(editor, shieldless):
    from mvalign.web.playground import build, launch

    page = build(editor, lambda: GameContrasts(1, size=128)[0].worlds[0].picture)
    yield launch(page)
    page.close()


@pytest.fixture(scope="module")
def tab(address):
    with visit(address) as page:
        page.set_default_timeout(90_000)
        page.wait_for_selector("#after img")  # The fresh frame's edit.
        yield page


@pytest.fixture
def page(tab, frame):
    """The playground, once it has given the frame a shield."""
    tab.set_viewport_size(DESKTOP)
    choose(tab, "Variable", "opponent_has_shield")
    tab.get_by_role("button", name="Draw a fresh frame").click()
    tab.wait_for_function("document.querySelector('#after img')?.naturalWidth == 128")
    drop(tab, frame)
    tab.wait_for_function("document.querySelector('#after img')?.naturalWidth == 64")
    tab.wait_for_selector("#story:has-text('opponent_has_shield: no → yes')")
    yield tab
    assert not tab.problems
    assert not tab.outside


def drop(page, path):
    """Drag a file onto the Before picture."""
    script = """([name, bytes]) => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([new Uint8Array(bytes)], name, {type: "image/png"}));
        return transfer;
    }"""
    transfer = page.evaluate_handle(script, [path.name, list(path.read_bytes())])
    page.dispatch_event("#before img", "drop", {"dataTransfer": transfer})


def upload(page, path):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Upload a picture").click()
    chooser.value.set_files(path)


def choose(page, label, option):
    page.get_by_label(label, exact=True).click()
    page.get_by_role("option", name=option, exact=True).click()


def press(page, button, history):
    """Click, and wait until the history has these lines."""
    page.get_by_role("button", name=button).click()
    lines = "[...document.querySelectorAll('#history li')].map(line => line.innerText)"
    page.wait_for_function(f"wanted => {lines}.join() == wanted.join()", arg=history)


def shown(page, name):
    return np.asarray(Image.open(io.BytesIO(page.request.get(page.get_attribute(f"#{name} img", "src")).body())))


def downloaded(page):
    with page.expect_download() as download:
        page.click("#after button[aria-label='Download']")
    return np.asarray(Image.open(download.value.path()))


@contextmanager
def held_up(editor, page):
    """No edit ends inside this block. Yields a function that waits until one has begun."""
    begun, go_on, edit = threading.Event(), threading.Event(), editor.edit

    def slow(*arguments, **options):
        begun.set()
        go_on.wait(90)
        return edit(*arguments, **options)

    def wait_for_an_edit():
        deadline = time.monotonic() + 90
        while not begun.is_set():
            assert time.monotonic() < deadline
            page.wait_for_timeout(50)

    with mock.patch.object(editor, "edit", slow):
        yield wait_for_an_edit
        go_on.set()


def other_lands(world):
    return [land for land in LANDS if land != world.state["background"]]


def test_eight_clients_at_once_each_get_their_own_answer_and_take_turns_on_the_device(address, editor, tmp_path):
    from gradio_client import Client, handle_file

    start, device, edit = threading.Barrier(8), threading.Lock(), editor.edit

    def alone(*arguments, **options):
        assert device.acquire(blocking=False), "Two edits overlap."
        try:
            time.sleep(0.1)
            return edit(*arguments, **options)
        finally:
            device.release()

    def ask(number):
        world, path = GameContrasts(8, seed=8)[number].worlds[0], tmp_path / str(number) / "frame.png"
        land = other_lands(world)[number % 2]
        path.parent.mkdir()
        Image.fromarray(world.picture).save(path)
        client = Client(address, verbose=False, download_files=path.parent, httpx_kwargs={"timeout": 120})
        start.wait(120)
        after, _, _ = client.predict(handle_file(path), "background", land, api_name="/edit")
        client.close()
        return np.array_equal(Image.open(after), edit(path, set={"background": land}).image)

    with mock.patch.object(editor, "edit", alone), ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(8))) == [True] * 8


def test_a_dropped_picture_is_edited_in_the_browser(address, page, editor, frame):
    assert address.startswith("http://127.0.0.1:")
    wanted = editor.edit(frame, set={"shield": 1})
    assert np.array_equal(shown(page, "after"), wanted.image)
    assert np.array_equal(shown(page, "mask") > 0, wanted.mask)
    assert page.get_by_role("radio", name="yes").is_checked()
    assert not page.get_by_role("radio", name="no (now)").is_checked()
    assert "battle game, not photographs. It sees 64 \N{MULTIPLICATION SIGN} 64" in page.inner_text("#heading")
    assert page.get_by_label("Share").count() == 0


def test_edit_keep_edit_keep_and_download_gives_both_edits_and_undo_goes_back(page, editor, shieldless):
    land = other_lands(shieldless)[0]
    first = editor.edit(shieldless.picture, set={"shield": 1}).image
    both = editor.edit(shieldless.picture, set={"shield": 1, "background": land}).image
    history = ["opponent_has_shield: yes", f"background: {land}"]
    press(page, "Go on from this edit", history[:1])
    assert np.array_equal(downloaded(page), first)
    choose(page, "Variable", "background")
    press(page, "Go on from this edit", history)
    assert np.array_equal(downloaded(page), both)
    assert np.array_equal(shown(page, "before"), both)
    press(page, "Undo", history[:1])
    assert np.array_equal(downloaded(page), first)
    press(page, "Undo", [])
    assert np.array_equal(shown(page, "before"), shieldless.picture)


def test_a_picture_that_is_dropped_while_an_edit_ends_is_taken(page, editor, tmp_path):
    Image.fromarray(GameContrasts(1, seed=3, size=96)[0].worlds[0].picture).save(tmp_path / "other.png")
    sending = []
    page.route("**/upload*", lambda route: sending.append(route))
    with held_up(editor, page) as wait_for_an_edit:
        choose(page, "Variable", "background")
        wait_for_an_edit()
        drop(page, tmp_path / "other.png")
    page.wait_for_selector("#story li:has-text('background')")
    sending[0].continue_()
    page.wait_for_function("document.querySelector('#after img')?.naturalWidth == 96")
    page.unroute("**/upload*")


def test_the_last_value_picked_wins_and_is_the_one_kept(page, editor, shieldless):
    land, last = other_lands(shieldless)
    wanted = editor.edit(shieldless.picture, set={"background": last}).image
    with held_up(editor, page) as wait_for_an_edit:
        choose(page, "Variable", "background")
        wait_for_an_edit()
        for picked in last, land, last:
            page.get_by_role("radio", name=picked).click()
    page.wait_for_selector(f"#history:has-text('{last} (not kept yet)')")
    assert np.array_equal(shown(page, "after"), wanted)
    assert page.get_by_role("radio", name=last).is_checked()

    with held_up(editor, page) as wait_for_an_edit:
        page.get_by_role("radio", name=land).click()
        wait_for_an_edit()
        page.get_by_role("radio", name=last).click()
        page.get_by_role("button", name="Go on from this edit").click()
    page.wait_for_selector("#history li:not(.faint)")
    assert np.array_equal(shown(page, "before"), wanted)


def test_a_variable_with_many_values_is_picked_from_a_list(page, editor, shieldless):
    action = next(value for value in editor.values("player_action")[::-1] if value != shieldless.state["player_action"])
    choose(page, "Variable", "player_action")
    page.wait_for_selector("#story li:has-text('player_action')")
    choose(page, "Value", action)
    page.wait_for_selector(f"#history:has-text('{action}')")
    assert np.array_equal(shown(page, "after"), editor.edit(shieldless.picture, set={"player_action": action}).image)


def test_an_unreadable_upload_is_refused_by_name(tab, tmp_path):
    (tmp_path / "notes.png").write_text("text")
    upload(tab, tmp_path / "notes.png")
    assert tab.inner_text("#warning .warning").startswith("notes.png is not a picture in a known format. Use PNG")
    assert tab.get_by_text("Error", exact=True).count() == 0


@pytest.mark.parametrize("give", [drop, upload])
def test_a_damaged_file_leaves_the_picture_and_its_history(give, page, frame, editor):
    kept = editor.edit(frame, set={"shield": 1}).image
    press(page, "Go on from this edit", ["opponent_has_shield: yes"])
    frame.write_bytes(frame.read_bytes()[:400])
    give(page, frame)
    page.wait_for_selector("#warning:has-text('x.png is damaged')")
    assert page.locator("#history li").all_inner_texts() == ["opponent_has_shield: yes"]
    assert np.array_equal(shown(page, "before"), kept)


def test_an_unfamiliar_picture_is_refused_until_the_visitor_insists(page, shieldless, tmp_path):
    Image.open(photographs()["rocket.jpg"]).resize((96, 96)).save(tmp_path / "rocket.png")
    anyway = page.get_by_role("button", name="Edit it anyway")
    assert not anyway.is_visible()
    upload(page, tmp_path / "rocket.png")
    page.wait_for_selector("#warning:has-text('refused')")
    assert np.array_equal(shown(page, "before"), shieldless.picture)
    assert shown(page, "after").shape == shieldless.picture.shape
    anyway.click()
    page.wait_for_function("document.querySelector('#after img')?.naturalWidth == 96")
    page.wait_for_selector("#warning:has-text('Expect a poor edit')")
    anyway.wait_for(state="hidden")


def test_a_program_must_allow_an_unfamiliar_picture(address):
    from gradio_client import Client, handle_file
    from gradio_client.exceptions import AppError

    client = Client(address, verbose=False, download_files=False)
    request = handle_file(photographs()["rocket.jpg"]), "shield", "1"
    with pytest.raises(AppError, match="unlike the pictures"):
        client.predict(*request, api_name="/edit")
    assert "Expect a poor edit" in client.predict(*request, allow_unfamiliar=True, api_name="/edit")[2]
    client.close()


def test_the_upload_button_takes_another_picture(page, tmp_path):
    picture = GameContrasts(1, seed=3, size=192)[0].worlds[0].picture
    Image.fromarray(picture).save(tmp_path / "other.png")
    upload(page, tmp_path / "other.png")
    page.wait_for_function("document.querySelector('#before img')?.naturalWidth == 192")
    assert np.array_equal(shown(page, "before"), picture)


def test_a_kept_edit_outlasts_an_edit_of_its_cause(page, editor, shieldless):
    assert editor.edit(editor.edit(shieldless.picture, {"shield": 1}).image, HEAVY).counterfactual[SHIELD] == "0"
    press(page, "Go on from this edit", [f"{SHIELD}: yes"])
    choose(page, "Variable", "opponent_weapon_class")
    page.wait_for_selector("#story li:has-text('opponent_weapon_class: light → heavy')")
    assert not page.locator(f"#story li:has-text('{SHIELD}:')").count()
    assert editor.read(shown(page, "after")).state[SHIELD] == "1"
    assert np.array_equal(shown(page, "mask") > 0, (shown(page, "after") != shown(page, "before")).any(axis=2))


@pytest.mark.parametrize("way", ["Tab", "Shift+Tab", "Escape", "click"])
def test_a_dropdown_closes(way, page):
    box = page.get_by_label("Variable", exact=True)
    box.click()
    page.get_by_role("listbox").wait_for()
    if way == "click":
        box.click()
    else:
        box.press(way)
    page.wait_for_timeout(500)
    page.get_by_role("listbox").wait_for(state="hidden", timeout=5000)
    box.blur()


@pytest.mark.skipif(sys.platform == "win32", reason="It sends signals.")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM"])
def test_serve_leaves_no_picture_behind(stop, frame, tmp_path):
    from gradio_client import Client, handle_file

    temporary = tmp_path / "temporary"
    temporary.mkdir()
    command = [sys.executable, "-m", "mvalign", "serve"]
    environment = os.environ | {"TMPDIR": str(temporary)}
    options = {"env": environment, "stdout": subprocess.PIPE, "text": True}
    # A shell starts background jobs with Ctrl-C ignored, which the server would inherit.
    with subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options
    ) as server:
        try:
            address = re.search(r"http://\S+", server.stdout.readline())[0]
            client = Client(address, verbose=False, download_files=False)
            client.predict(handle_file(frame), "shield", "1", api_name="/edit")
            client.close()
            assert list(temporary.rglob("x.png"))
            server.send_signal(signal.Signals[stop])
            server.wait(60)
        finally:
            server.kill()
    assert [path for path in temporary.rglob("*") if path.is_file()] == []


def test_a_phone_shows_the_warning_the_pictures_side_by_side_and_the_controls(tab, tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (900, 400, 3), np.uint8)).save(tmp_path / "noise.tif")
    upload(tab, tmp_path / "noise.tif")
    tab.get_by_role("button", name="Edit it anyway").click()
    tab.wait_for_selector("#warning:has-text('Expect a poor edit')")
    assert "Probability" not in tab.inner_text("#story")
    tab.wait_for_function("[...document.querySelectorAll('#before img, #after img')].every(i => i.naturalWidth == 400)")
    for viewport in DESKTOP, PHONE:
        tab.set_viewport_size(viewport)
        before, after = (tab.locator(f"#{name} img").bounding_box() for name in ("before", "after"))
        assert before | {"x": after["x"]} == pytest.approx(after, abs=1)
    tab.evaluate("scrollTo(0, 0)")
    for part in tab.locator("#warning"), tab.get_by_role("button", name="Draw a fresh frame"):
        box = part.bounding_box()
        assert 0 < box["y"] < PHONE["height"] - box["height"]
    assert not overflows(tab)


def test_undo_first_drops_the_edit_being_tried_and_a_new_picture_has_no_history(editor, shieldless):
    session = Session(editor, "opponent_has_shield")
    session.start(Image.fromarray(shieldless.picture))
    session.keep()
    kept = session.after().image
    session.keep()
    session.choose("background")
    session.undo()
    assert (len(session.kept), session.after().image) == (1, kept)
    session.start(kept)
    assert (session.kept, session.trying) == ([], True)


def test_users_names_and_values_stay_text(editor, shieldless):
    edit = editor.edit(shieldless.picture, set={"shield": 1})
    odd = replace(edit, changes=(Change("<i>", "<i>", "<i>", ("<i>",)),), notes=("<i>",), factual={"a": "<i>"})
    session = Session(editor, "background")
    session.kept = [Step("background", "<i>", edit)]
    with mock.patch.object(editor, "name", "<i>"):
        html = story.story(odd) + story.heading(editor) + story.history(session) + story.warning(session, ["<i>"])
    assert html.count("&lt;i&gt;") == 9
    assert "<i>" not in html
