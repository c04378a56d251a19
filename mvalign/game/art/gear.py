"""Weapons and the shield. A weapon points up, with its origin in the hand; B and b take its element."""

from mvalign.game.art.sprite import sprite

_WEAPONS = {
    "short_sword": sprite("..B.. .BBb. " + ".BBb. " * 5 + "WWWww ..w.. ..w.. ..w.. ..w.. ..W..", 2, 10),
    "long_sword": sprite(
        "...B... " + "..Bbb.. " + "..BnB.. " * 8 + "Y.BnB.y YYYYyyy ...w... ...w... ...w... ...w... ...w... ..YYy..",
        3,
        14,
    ),
    "dagger": sprite("...B ..BB .BBb .Bb. .Bb. VVvv .v.. .v.. .v..", 1, 7),
    "throwing_knife": sprite("..B.. B.B.B B.B.B b.b.b .bbb. ..n.. ..n.. ..n.. ..n.. .n.n. ..n..", 2, 7),
    "bow": sprite(
        """
        BB...
        uBB..
        u.Bb.
        u..Bb
        u..Ww
        u..Ww
        u...w
        u...w
        u...w
        u..Ww
        u..Ww
        u..Bb
        u.Bb.
        uBb..
        bb...""",
        4,
        7,
    ),
    "staff": sprite(".BBb. BoBbb BBBbb WbbbW .WWw. " + "..W.. " * 7 + "..w.. " * 6, 2, 11),
}

UPRIGHT = {name: weapon.outlined() for name, weapon in _WEAPONS.items()}
SHOULDERED = {name: weapon.mirrored() for name, weapon in UPRIGHT.items()}
LEVEL = {name: weapon.turned() for name, weapon in UPRIGHT.items()}

MISSILES = LEVEL | {
    "bow": sprite("........B... Yy......BB.. .YyWWWWWBBBB Yy......bb.. ........b...", 2, 2).outlined(),
    "staff": sprite("......B.. b.b.bBoBB ......b..", 0, 1).outlined(),
}
"""What a ranged attack sends: an arrow, a spark, or the weapon itself."""

SHIELD = sprite(
    """
    oMMMMMm
    MNNYNqm
    MNNYNqm
    MYYYyym
    MNNYqqm
    MNNyqqm
    .MNyqm.
    ..Mmm.."""
).outlined()

DROPPED_GAUNTLETS = sprite("..Yy.Yy .YYyyYy YYyyyyy", 3, -1).outlined()
"""The gauntlets of a heavy weapon, dropped with it."""
