"""Bodies. A golem or a snail keeps the fighter's hat, cloth, trim and skin, so nothing about him is lost."""

from functools import cache

from mvalign.game.art.sprite import Sprite, sprite

_HATS = {
    "warrior": """
        ...DDDC.....
        ..DCCCCc....
        ..CCc.Tt....
        ..Cc.MMm....
        ...MoMMmm...
        ..MMMMMmmn..
        ..TTTTTttt..""",
    "archer": """
        .TT.........
        .tTT........
        ..tTT.DD....
        ...tTDDCC...
        ...DDCCCCc..
        .cCCCCCCCCCc""",
    "assassin": """
        ..cc........
        ..cCCCC.....
        ..cCDDCCC...
        ..cCCCCCCC..
        ..cTTTTTttc.""",
    "wizard": """
        ..DDC.......
        ....DC......
        ....DCC.....
        ....DCCc....
        ...DCCCCc...
        ...TTTTtt...
        DDCCCCCCCCcc""",
}

_TRUNKS = {
    "warrior": """
        ..mnssssss..
        ..mnSS#S#S..
        ..mnSS#S#S..
        ..mnSSSSSS..
        ...nnsSSs...
        .MMmCCCCMMm.
        .MmnDCTCcmn.
        ..cDCTTTCc..
        ..cCCCTCCc..
        ..wwwwYwww..
        ..cCCCCCCc..
        ..cCCccCCc..""",
    "archer": """
        ..WWWsssss..
        ..WWSS#S#S..
        ..WwSS#S#S..
        ..WwSSSSSS..
        ..w..sSSs...
        ...DDCCCWw..
        ..cDCCCWwc..
        ..cCCCWwCc..
        ..cCCWwCCc..
        ..tTTTTTTt..
        ..cCCCCCCc..
        ..c.Cc.C.c..""",
    "assassin": """
        ..cCssssssc.
        ..cCSS#S#Sc.
        ..cCSS#S#Sc.
        ..cCnnnnnn..
        ...cnnnnn...
        ..TTTTTTTt..
        ..tTcnnnc...
        ..tTCcnCc...
        ..t.cCCcc...
        ...TTTTtt...
        ...cCccCc...
        ...cc..cc...""",
    "wizard": """
        ..uossssss..
        ..uoSS#S#S..
        ..uoSS#S#S..
        ..uoSSSSSS..
        ...uoooooo..
        ..cDuoooou..
        ..cDCuoouc..
        ..cDCCouCc..
        ..cDCCTCCc..
        ..cDCCTCCc..
        .cDCCCTCCCc.
        .tTTTTTTTTt.""",
}

_LEGS = {
    "stand": "...nn..nn... ...Ww..Ww... ...WWw.WWw..",
    "brace": "..nnn..nnn.. .Ww......Ww. WWw......WWw",
    "stride": "..nnn..nnnW. WWn......WW. Ww..........",
    "step": "....nnnn.... ...WWwWw.... ......WWw...",
    "dangle": "...nn..nn... ..Ww...Ww... ..W....W....",
}

_GOLEM = """
    .....GGGGGgg.....
    .....gSSSSSS.....
    .GGg.gSVoSVo.GGg.
    GGGGgHsSSSSsHGGgg
    GGGggGHssssHGGggH
    GggHGGGGGGGGgHggH
    .HHHGGGGVGGGgHHH.
    GGgHGGGVoVGggHGGg
    GggHgGGGVGgggHGgg
    GggHggGGGggHgHGgH
    .HH.HgggHgggH.HH.
    GGg.TTTTTTttt.GGg
    GgH.cDCCCCCCc.GgH
    ....gcDCCCCcg....
    ...GGgcCCCcGGg...
    ...GggH.c.GggH...
    ...HgHH...HgHH...
    ..GGGgg...GGGgg..
    ..GgggH...GgggH.."""

_SNAIL = """
    ...........oo.oo
    ...........o#.o#
    ...........S..S.
    ...DDDCC...S..S.
    ..DDCCCCc..SSSS.
    .DCTTTTCCc.SSSSS
    .DCTccCTCc.SSSSS
    .DCTcTTtCc.SSS#s
    .CCTCccccc.SSSs.
    .cCCttttccSSSSs.
    ..ccccccsSSSSs..
    SSSSSSSSSSSSSs..
    .ssssssssssss..."""

HATS = {name: sprite(hat, 6, -1).outlined() for name, hat in _HATS.items()}
BODIES = {"golem": sprite(_GOLEM, 8, -1).outlined(), "snail": sprite(_SNAIL, 8, -1).outlined()}

GRIPS = {
    "light": sprite("DCSS CcSs", 3, 1).outlined(),
    "heavy": sprite("DCYYy CcYyy ..### DCYYy CcYyy", 3, 2).outlined(),
}
"""One bare hand, or two gauntlets. The sleeve trails behind."""
REAR_GRIPS = {name: grip.mirrored() for name, grip in GRIPS.items()}
CROSSED_ARMS = sprite("SS..SS SMmMMs .mMMm. .MMmm. DCm.Cc Cc..cc").outlined()


@cache
def figure(kind: str, legs: str, wincing: bool, breathing: bool) -> Sprite:
    """A fighter in his own shape, with the origin between his feet."""
    trunk = _TRUNKS[kind].split()
    if wincing:
        trunk[1], trunk[2] = trunk[1].replace("#", "S"), trunk[2].replace("S#S#S", "##S##")
    if breathing:
        del trunk[8]
    return sprite(" ".join([_HATS[kind], *trunk, _LEGS[legs]]), 6, -1).outlined()
