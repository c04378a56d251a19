"""Spells, blows and markers. Each has a shape and a colour of its own, and none is random."""

import numpy as np

from mvalign.game.art.sprite import CLEAR, Sprite, ellipse, sprite


def _ward(width: int, height: int) -> Sprite:
    letters = np.where(ellipse(width, height), ord("a"), CLEAR).astype(np.uint8)
    letters[1:-1, 1:-1][ellipse(width - 2, height - 2)] = ord("A")
    letters[2:-2, 2:-2][ellipse(width - 4, height - 4)] = CLEAR
    return Sprite(letters, width // 2, height - 3)


WARD = _ward(25, 29)
TURN_MARKER = sprite("...Y... ..YYy.. .YYYyy.").outlined()
ALARM = sprite("oR RR RR Rr .. RR").outlined("o")
HEART = sprite("oR.RR RRRRr .RRr. ..r..").outlined()
LOST_HEART = sprite("nn.nn nnnnn .nnn. ..n..").outlined()
SHADOW = sprite("..*******.. *********** ..*******..")

_FLAMES = """
    .f...........f.
    .Ff.........fF.
    fFf.........fFf
    fFFf.f...f.fFFf
    .fFFfFfffFfFFf.
    ...fffFFFfff..."""
_FROST = """
    I.............I
    Ii...........Ii
    Ii.I.......I.Ii
    IiiIi.....Iiiii
    .iIIiIIiIIiIIi.
    ...iiiiiiiii..."""
AURAS = {
    "fire": [sprite(art, 7, 2).outlined("x") for art in (_FLAMES, _FLAMES.replace(".f...........f.", "." * 15))],
    "ice": [sprite(art, 7, 2).outlined("j") for art in (_FROST, _FROST.replace("II", "oI"))],
}
"""The ring of a fighter's element, in the two halves of the idle period."""

WOUND = sprite(
    """
    ....R...r
    r..rR..Rr
    .RrRRrRo.
    ..RRRRoR.
    rRRRooRr.
    ..RooRRRr
    .roRRRR..
    .Rr.Rr.R.
    r...r...r"""
)
SCAR = sprite("..R .Rr Rr.").outlined("r")
DROPS = sprite("RR.... Rr..R. ....r. ...... ..RR.. ..Rr..")

CLANG = sprite(
    """
    ...Y...
    Y..Y..Y
    .YYoYY.
    ..ooo..
    .YYoYY.
    Y..Y..Y
    ...Y..."""
).outlined("y")

DUST = sprite("..oo.... .ooou.o. oouuu.ou").outlined("n")
WHOOSH = sprite("ooooooooou.. ............ ............ ...oooooooou").outlined("m")
TRAIL = sprite("...o.ooo ........ ........ ........ o.oo.oo.", 7)

SWIPE = sprite(
    """
    bbBBB.........
    ...bBBBB......
    .....bBBBB....
    .......bBBB...
    ........bBBB..
    ........bBBBB.
    .........bBBB.
    .........bBBBB
    ..........bBBB
    ..........bBBB""",
    1,
    12,
)

FIST = sprite(
    """
    ....GGGGg.
    V.GGGGGHGg
    .VGGVGGGgg
    VvGVoVGHGg
    .VggVgGGgg
    V.HggggHgH
    ....HHHHH."""
).outlined()

ORB = sprite(
    """
    .......VVV..
    ..v..vVVBVV.
    ....vVVBBBVV
    v.vvVVBBoBBV
    ....vVVbBbVV
    ..v..vVVbVV.
    .......VVV..""",
    2,
).outlined("v")

HEX = sprite(
    """
    ....L.....L...
    ...LLL...LoL..
    L.LL.LL.LL.LoL
    .LL...LLL...L.
    .......L......""",
    3,
).outlined("l")

RIPPLES = sprite(
    """
    .........P.
    .....P....P
    .P....P...P
    ..P...P...P
    ..P...P...P
    .P....P...P
    .....P....P
    .........P.""",
    1,
).outlined("p")

GUST = sprite(".oooo. o....o o.oo.o o.o..o o..oo. .o....").outlined("N")

CLOUD = sprite(
    """
    ...ooo..oooo.ooo...
    .ooooooooooooooooo.
    ooooouoooooouoooooo
    uoouuuuoouuuuuooouu
    .uuu..uuuuu..uuuuu.""",
    y=0,
).outlined("n")

HALO = sprite("PP.........PP ..PPPPPPPPP.. ............. ............. ....PPPPP....", y=0).outlined("p")

SMOKE = tuple(
    Sprite(np.where(ellipse(size, size), ord("o"), CLEAR).astype(np.uint8), size // 2, size // 2).outlined("V")
    for size in (5, 9, 13)
)
"""Puffs that hide a change of shape, from small to large."""
