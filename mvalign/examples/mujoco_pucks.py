"""A simulator of clips on MuJoCo: a white puck is shot at a red one, behind which lies a blue one.

    pip install mujoco
    mvalign generate --data mvalign.examples.mujoco_pucks:render --out data/pucks --count 2000

With no display, set MUJOCO_GL to egl or osmesa.
"""

from typing import Any

import numpy as np
from PIL import Image

from mvalign.examples.mujoco_scene import engine

SIDE, FRAMES, FPS = 64, 20, 20
SCENE = """
<mujoco>
  <option timestep=".002" cone="elliptic"/>
  <visual>
    <quality shadowsize="1024" offsamples="0" numslices="20" numstacks="4"/>
    <map shadowclip="1.6"/>
    <headlight ambient=".35 .35 .35" diffuse=".1 .1 .1" specular="0 0 0"/>
  </visual>
  <statistic extent="1.2" center="0 0 0"/>
  <default><geom type="cylinder" size=".11 .04" mass="1" friction=".05" solref="-20000 -30"/></default>
  <asset>
    <texture name="tiles" type="2d" builtin="checker" width="64" height="64" rgb1=".7 .7 .7" rgb2=".5 .5 .5"/>
    <material name="floor" texture="tiles" texrepeat="8 8" specular="0"/>
  </asset>
  <worldbody>
    <light directional="true" pos="1 1 3" dir="-.4 -.4 -1" diffuse=".7 .7 .7"/>
    <camera name="above" pos="0 -1.1 2.2" xyaxes="1 0 0 0 .9 .45" fovy="40"/>
    <body name="floor">
      <geom name="floor" type="plane" size="3 3 1" material="floor" priority="1" solref=".01 1"/>
    </body>
    <body name="white"><freejoint/><geom rgba="1 1 .95 1"/></body>
    <body name="red"><freejoint/><geom rgba=".9 .15 .1 1"/></body>
    <body name="blue"><freejoint/><geom rgba=".15 .3 .95 1"/></body>
  </worldbody>
</mujoco>
"""


def render(seed: int, intervention: dict[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
    """`mass` is the red puck's, as a multiple of the others'. `friction` is the floor's."""
    random = np.random.default_rng(seed)
    state = {"mass": random.uniform(0.4, 3), "friction": random.uniform(0.1, 0.25)}
    places = np.array([[-0.7, 0], [-0.2, 0], [0.2, 0]]) + random.uniform(-1, 1, (3, 2)) * [0.06, 0.15]
    aim = places[1] + [0, random.uniform(-0.12, 0.12)] - places[0]
    shot = random.uniform(2, 2.5) * aim / np.linalg.norm(aim)
    turn, tint = random.uniform(0, np.pi), random.uniform(0.5, 1, 3)
    state |= intervention

    mujoco, model, renderer = engine(SCENE, 2 * SIDE)
    model.geom("floor").rgba[:3] = tint
    model.geom("floor").friction[0] = state["friction"]
    model.body("floor").quat = np.cos(turn), 0, 0, np.sin(turn)
    model.body("red").mass = state["mass"]
    model.body("red").inertia = state["mass"] * model.body("blue").inertia
    data = mujoco.MjData(model)
    mujoco.mj_setConst(model, data)
    data.qpos.reshape(3, 7)[:, :3] = np.column_stack([places, [0.04] * 3])
    data.qvel[:2] = shot
    frames = []
    for _ in range(FRAMES):
        mujoco.mj_forward(model, data)
        renderer.update_scene(data, "above")
        frames.append(np.asarray(Image.fromarray(renderer.render()).reduce(2)))
        mujoco.mj_step(model, data, round(1 / FPS / model.opt.timestep))
    return np.stack(frames), state | {"_fps": FPS}
