"""The systems that act a turn out (appendix F.1).

Each is a closed form of the clock, so any tick is drawn without stepping through the ones before it. Each variable
has its own pose, layer or effect, so every state that an intervention can reach has a picture.
"""

from mvalign.game.art import effects, fighters, gear
from mvalign.game.art.palette import EDGES
from mvalign.game.entities import SOCKETS, Fighter, Layer
from mvalign.game.timeline import CHARGES, FLIGHT, OFFENSIVE, SHOTS, envelope, ramp

_REACH = 23
"""How near to the other's home a charge ends."""
_CLASH = 5
"""How far a charge gets against a fighter who attacks too."""
_SHAPE_CHANGES = {"golem": -76, "snail": -44}
_SPELLS = {"spell_projectile": effects.ORB, "spell_snail": effects.HEX, "spell_levitate": effects.RIPPLES}


def shape(me: Fighter, other: Fighter) -> None:
    """A fighter changes form in a puff of smoke, well before the blow."""
    if me.traits.form != "normal" and me.t >= _SHAPE_CHANGES[me.traits.form]:
        me.form = me.traits.form


def motion(me: Fighter, other: Fighter) -> None:
    """Charging, stepping back, leaping and floating, each a fixed offset from a home spot."""
    traits, t = me.traits, me.t
    forward = lift = 0.0
    if traits.action in CHARGES:
        distance = _CLASH if other.traits.action in OFFENSIVE else abs(other.home.x - me.home.x) - _REACH
        forward += distance * envelope(t, -60, -24, 24, 60)
    if traits.action == "dodge":
        forward -= 2 * envelope(t, -14, -6, 20, 30)
    if traits.stance == "elevated":
        lift = 12 * ramp(t, -44, -14)
    elif traits.stance == "levitating":
        lift = 10 * ramp(t, -8, 0) + (me.phase if t > 0 else 0)
    elif traits.does_dodge:
        leap = 1 - (1 - envelope(t, -12, 0, 4, 18)) ** 2
        forward, lift = forward - leap, 8 * leap
    if traits.is_hurt:
        forward -= 2 * envelope(t, 0, 4, 12, 28)
    me.x, me.lift = me.home.x + me.home.facing * round(forward), round(lift)


def posture(me: Fighter, other: Fighter) -> None:
    """What the legs and the weapon arm are doing."""
    action, t = me.traits.action, me.t
    if action in CHARGES and (-60 < t < -24 or 24 < t < 60):
        me.legs = ("stride", "step")[t // 5 % 2]
    elif me.lift and me.traits.stance != "elevated":
        me.legs = "dangle"
    elif (action in CHARGES or action == "defend") and -24 <= t <= 24:
        me.legs = "brace"
    if action == "melee_attack" and -20 <= t <= 20:
        me.arm = "raised" if t < -6 else "aim" if t < -2 else "thrust"
    elif action == "spell_golem" and -12 <= t <= 20:
        me.arm = "punch"
    elif action in SHOTS and -56 <= t <= 24:
        me.arm = "raised" if t < -FLIGHT and _throws(me) else "aim"
    elif action == "spell_cloud" and -56 <= t <= 24:
        me.arm = "raised"


def _throws(me: Fighter) -> bool:
    return me.traits.action == "ranged_attack" and me.traits.weapon not in ("bow", "staff")


def body(me: Fighter, other: Fighter) -> None:
    traits, colours = me.traits, me.home.colours
    if me.form == "normal":
        wincing = traits.is_hurt and 0 <= me.t < 40
        me.wear(Layer.BODY, fighters.figure(traits.kind, me.legs, wincing, bool(me.phase)), dye=colours)
    else:
        forward, down = SOCKETS[me.form].hat
        me.wear(Layer.BODY, fighters.BODIES[me.form], dye=colours)
        me.wear(Layer.BODY, fighters.HATS[traits.kind], (forward, down + me.phase), colours)
    if traits.form != "normal" and abs(since := me.t - _SHAPE_CHANGES[traits.form]) < 9:
        for at in (-4, -5), (4, -7), (0, -15):
            me.wear(Layer.SIGN, effects.SMOKE[2 - abs(since) // 3], at)


def weapon(me: Fighter, other: Fighter) -> None:
    """The weapon in its grip. A snail or a levitated fighter is disarmed: his weapon stands in the ground at home."""
    traits, sockets, t = me.traits, SOCKETS[me.form], me.t
    edge = EDGES[traits.weapon_element]
    if me.form == "snail" or (traits.stance == "levitating" and me.lift):
        x = me.home.x - 9 * me.home.facing
        me.place(Layer.WEAPON, gear.SHOULDERED[traits.weapon], x, me.home.y - 4, edge)
        if traits.weapon_class == "heavy":
            me.place(Layer.HAND, gear.DROPPED_GAUNTLETS, x + me.home.facing, me.home.y + 2)
        return
    if me.arm in ("aim", "thrust"):
        hand = (sockets.front_hand[0] + (2 if me.arm == "aim" else 0), sockets.front_hand[1])
        held, grips = gear.UPRIGHT if me.arm == "aim" else gear.LEVEL, fighters.GRIPS
    else:
        hand = (sockets.rear_hand[0], sockets.rear_hand[1] + (-4 if me.arm == "raised" else me.phase))
        held, grips = gear.SHOULDERED, fighters.REAR_GRIPS
    if not (_throws(me) and -FLIGHT <= t <= 24):
        me.wear(Layer.WEAPON, held[traits.weapon], hand, edge)
    me.wear(Layer.HAND, grips[traits.weapon_class], hand, me.home.colours)


def guard(me: Fighter, other: Fighter) -> None:
    """The shield, raised to defend or block. Without one, crossed arms."""
    traits, sockets, t = me.traits, SOCKETS[me.form], me.t
    defending = traits.action == "defend" and -24 <= t <= 24
    guarding = defending or (traits.does_block and -6 <= t <= 24)
    busy = me.arm in ("aim", "thrust")
    forward, down = sockets.guard[0], sockets.guard[1] + (0 if defending else 2)  # A block by reflex is lower.
    if not traits.has_shield:
        if guarding:
            me.wear(Layer.HAND, fighters.CROSSED_ARMS, (forward - 1, down + (5 if busy else 1)), me.home.colours)
    elif me.arm == "punch":
        me.wear(Layer.SHIELD, gear.SHIELD, (7, -2))
    elif busy and me.form != "snail":
        me.wear(Layer.SHIELD, gear.SHIELD, (-8, -6))
    else:
        me.wear(Layer.SHIELD, gear.SHIELD, (forward, down) if guarding else sockets.shield)


def strike(me: Fighter, other: Fighter) -> None:
    """What is swung or conjured at arm's length."""
    t = me.t
    if me.arm == "thrust" and t <= 6:
        me.wear(Layer.TRAIL, effects.SWIPE, SOCKETS[me.form].front_hand, EDGES[me.traits.weapon_element])
    elif me.arm == "punch":
        me.wear(Layer.MISSILE, effects.FIST, (round(6 + 6 * envelope(t, -5, 0, 10, 20)), -12))
    elif me.traits.action == "spell_cloud" and me.arm == "raised":
        me.wear(Layer.SIGN, effects.GUST, (12, -17 - me.phase))
    elif me.traits.action == "dodge" and -12 <= t <= 16:
        me.place(Layer.SIGN, effects.DUST, me.home.x + 12 * me.home.facing, me.home.y + 2)


def flight(me: Fighter, other: Fighter) -> None:
    """Missiles and spells fly to the other fighter, and on if he dodges. Two that cross keep to their own lanes."""
    traits, facing, t = me.traits, me.home.facing, me.t
    if traits.action == "spell_snail" and -FLIGHT <= t - _SHAPE_CHANGES["snail"] <= 0:
        t -= _SHAPE_CHANGES["snail"]  # The first bolt transforms, and the second is the follow-up.
    if traits.action not in SHOTS or not -FLIGHT <= t <= (24 if other.traits.does_dodge else 3):
        return
    lane = -11 if other.traits.action not in OFFENSIVE else -20 if facing > 0 else -4
    start, end = me.home.x + 8 * facing, other.home.x - 20 * facing
    along = 1 + min(t, 0) / FLIGHT
    x = round(start + (end - start) * along) + 2 * facing * max(t, 0) * other.traits.does_dodge
    y = round((me.home.y - 11) * (1 - along) + (other.home.y + lane) * along)
    if traits.action == "ranged_attack":
        y -= round(8 * along * (1 - along)) if traits.weapon != "staff" else 0
        me.place(Layer.TRAIL, effects.TRAIL, x + facing, y)
    missile = _SPELLS.get(traits.action) or gear.MISSILES[traits.weapon]
    me.place(Layer.MISSILE, missile, x, y, EDGES[traits.weapon_element])


def footing(me: Fighter, other: Fighter) -> None:
    """What is underfoot: the turn marker, the ring of his element, a cloud, or the halo that holds him up."""
    traits = me.traits
    if traits.has_turn:
        me.place(Layer.SIGN, effects.TURN_MARKER, me.home.x, 61)
    if traits.element != "none":
        me.place(Layer.WARD, effects.AURAS[traits.element][me.phase], me.x, me.home.y + 1)
    if traits.stance == "elevated" and me.t >= -48:
        me.wear(Layer.GROUND_EFFECT, effects.CLOUD, (0, 1))
    elif traits.stance == "levitating" and me.lift:
        me.wear(Layer.GROUND_EFFECT, effects.HALO, (0, 2))


def outcome(me: Fighter, other: Fighter) -> None:
    """The alarm of an incoming attack, and how the attack ends."""
    traits, t = me.traits, me.t
    if traits.is_attacked and -30 <= t <= 10:
        me.wear(Layer.SIGN, effects.ALARM, (8, -26))
    if traits.is_immune and -8 <= t <= 24:
        me.wear(Layer.WARD, effects.WARD)
    if traits.does_block and 0 <= t <= 10:
        me.wear(Layer.SIGN, effects.CLANG, (11, -18))
    if traits.does_dodge and -6 <= t <= 10:
        me.place(Layer.SIGN, effects.WHOOSH, me.home.x + 2 * me.home.facing, me.home.y - 2)
    if traits.is_hurt and t >= 0:
        me.wear(Layer.SIGN, effects.WOUND if t <= 12 else effects.SCAR, SOCKETS[me.form].chest)
        if 0 < t <= 16:
            me.wear(Layer.SIGN, effects.DROPS, (-4 - t // 3, -14 + (t - 6) ** 2 // 10))


SYSTEMS = (shape, motion, posture, body, weapon, guard, strike, flight, footing, outcome)
