"""A simulator on MuJoCo: a crate and a can on a tiled floor, under one sun.

    pip install mujoco
    mvalign train --data mvalign.examples.mujoco_scene:render --minutes 20

With no display, set MUJOCO_GL to egl or osmesa.
"""

import atexit
import functools
from typing import Any

import numpy as np

from mvalign.errors import require

SIDE = 192
PAINTS = {"red": (0.8, 0.2, 0.15, 1), "teal": (0.1, 0.6, 0.6, 1), "yellow": (0.9, 0.75, 0.2, 1)}
SCENE = """
<mujoco>
  <visual>
    <quality shadowsize="1024" offsamples="0"/>
    <map shadowclip="1.6"/>
    <headlight ambient=".35 .35 .35" diffuse=".1 .1 .1" specular="0 0 0"/>
  </visual>
  <statistic extent="1.2" center="0 0 0"/>
  <asset>
    <texture name="tiles" type="2d" builtin="checker" width="128" height="128" rgb1=".9 .9 .9" rgb2=".6 .6 .6"
             mark="random" random=".1" markrgb=".4 .4 .4"/>
    <material name="floor" texture="tiles" texrepeat="10 10" specular="0"/>
  </asset>
  <worldbody>
    <light name="sun" directional="true" pos="0 0 3" diffuse=".7 .7 .7"/>
    <camera name="above" pos="0 -1.5 2" xyaxes="1 0 0 0 .8 .6" fovy="38"/>
    <body name="floor"><geom name="floor" type="plane" size="3 3 1" material="floor"/></body>
    <body name="crate"><geom name="crate" type="box" size=".14 .14 .14"/></body>
    <body name="can"><geom name="can" type="cylinder" size=".1 .12" rgba=".55 .6 .85 1"/></body>
  </worldbody>
</mujoco>
"""


@functools.cache
def engine(scene: str, side: int) -> tuple[Any, Any, Any]:
    """Each worker process makes its own, once."""
    require("mujoco", "This example", "mujoco")
    import mujoco

    model = mujoco.MjModel.from_xml_string(scene)
    renderer = mujoco.Renderer(model, side, side)
    atexit.register(renderer.close)  # Later, its libraries are gone, and it prints a traceback.
    return mujoco, model, renderer


def render(seed: int, intervention: dict[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
    """Everything random is drawn first, whatever is set, so that the worlds of a seed are parallel."""
    random = np.random.default_rng(seed)
    state: dict[str, Any] = {
        "sun": random.uniform(-100, 100),
        "height": random.uniform(0.15, 0.45),
        "paint": str(random.choice(list(PAINTS))),
    }
    turn, tint = random.uniform(0, np.pi), random.uniform(0.6, 1, 3)
    places = random.uniform(-0.15, 0.15, (2, 2)) + np.array([[-0.3, 0], [0.3, 0]])
    state |= intervention

    mujoco, model, renderer = engine(SCENE, SIDE)
    azimuth = np.radians(state["sun"])
    model.light("sun").dir = np.sin(azimuth), np.cos(azimuth), -1.1
    model.light("sun").pos = -3 * model.light("sun").dir
    model.geom("floor").rgba[:3], model.body("floor").quat = tint, (np.cos(turn), 0, 0, np.sin(turn))
    model.geom("crate").rgba, model.geom("crate").size[2] = PAINTS[state["paint"]], state["height"] / 2
    model.body("crate").pos, model.body("can").pos = (*places[0], state["height"] / 2), (*places[1], 0.12)
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    renderer.update_scene(data, "above")
    return renderer.render(), state
