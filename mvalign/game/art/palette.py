"""Colours. A sprite's letters are inks: most are fixed, and the rest are dyed for each fighter or landscape."""

Dye = tuple[tuple[str, int], ...]
"""Letters with the 0xRRGGBB colours that they take."""


def dye(letters: str, *colours: int) -> Dye:
    return tuple(zip(letters, colours, strict=True))


INKS = (
    *dye("#ou", 0x1A1426, 0xFFFFFF, 0xB9CBE8),  # outline, white, shaded white
    *dye("Mmn", 0xDDE4EE, 0x97A3B8, 0x525A74),  # steel
    *dye("Ww", 0xB0733C, 0x6E4226),  # wood and leather
    *dye("GgH", 0xB3ADA4, 0x827C7C, 0x54505A),  # stone
    *dye("Rr", 0xF5203C, 0x9A0C2C),  # wounds and alarms, and nothing else
    *dye("Yy", 0xFFE23D, 0xD9920F),  # gold
    *dye("Vv", 0xB866FF, 0x6224C4),  # sorcery
    *dye("Pp", 0xFF9BEA, 0xE22FB4),  # levitation
    *dye("Ll", 0xC4FF4D, 0x3FAE1E),  # hexes
    *dye("Aa", 0xB5FFE1, 0x0FB98A),  # wards
    *dye("Ffx", 0xFFC83A, 0xFF6A14, 0x8F2406),  # fire
    *dye("Iij", 0xB8F8FF, 0x2CC0FF, 0x123FA8),  # ice
    *dye("Nq", 0x3558D6, 0x22348C),  # heraldry
)

CLOTHS = (
    dye("DCc", 0x7FA2F5, 0x4469D0, 0x2B3F8F),
    dye("DCc", 0x8ED867, 0x449C40, 0x266434),
    dye("DCc", 0xBF8FE3, 0x8750B8, 0x553080),
    dye("DCc", 0x5FD6C4, 0x1E9591, 0x155C68),
    dye("DCc", 0xEDBB62, 0xC27F2C, 0x82501F),
    dye("DCc", 0xF59BB9, 0xCC5588, 0x87335F),
)
TRIMS = (dye("Tt", 0xFFD95E, 0xC9962E), dye("Tt", 0xF6F1E4, 0xBDB4AC), dye("Tt", 0x4A4460, 0x302A44))
SKINS = (dye("Ss", 0xFFD9B3, 0xE0A483), dye("Ss", 0xDDA06B, 0xB0734A), dye("Ss", 0x9E6843, 0x744630))

EDGES = {
    "none": dye("Bbe", 0xF4F8FF, 0xA9B5C9, 0x1A1426),
    "fire": dye("Bbe", 0xFFC83A, 0xFF6A14, 0x8F2406),
    "ice": dye("Bbe", 0x8FF2FF, 0x1FB0FF, 0x123FA8),
}
"""A weapon's business end, by its element: light, shade and outline."""

LANDS = {  # 0-1 summit, 2-3 mountain, 4-5 hill, 6-7 trees, 8-9 ground, then verge, worn ground and blossom
    "forest": (0xD9E8E4, 0xA9C2CC, 0x7C9CB4, 0x6482A2, 0x6FAE84, 0x569670, 0x3C8058, 0x2C6650, 0x86C062, 0x74B058,
               0x4A8646, 0xD2B67E, 0xFFE9F2),
    "desert": (0xF0B884, 0xD29468, 0xD48A62, 0xB06C58, 0xF0CC8C, 0xDDAF74, 0x7FA05C, 0x5A8050, 0xF2D89A, 0xE6C686,
               0xC2985E, 0xC08E5C, 0xF2708C),
    "tundra": (0xFFFFFF, 0xCFDCF0, 0x93A2C6, 0x7784AE, 0xDCE8F6, 0xB4C8E2, 0xEEF5FC, 0x5C869C, 0xD3E1F0, 0xC2D4E9,
               0x93ADD0, 0x8E92AC, 0xFFFFFF),
}  # fmt: skip
LAND_INKS = "0123456789_=+"

SKY_INKS = "abcd@~"
SKIES = {  # four bands from the top down, the sun or moon, and clouds or stars
    "day": (0x5AA6EC, 0x78BCF2, 0x9AD2F6, 0xC2E6F8, 0xFFF3B0, 0xFFFFFF),
    "dusk": (0x5C4C94, 0xA05E98, 0xE2808A, 0xFAB484, 0xFFE2A0, 0xE8A4B4),
    "night": (0x141A42, 0x1E285A, 0x2C3C76, 0x42588E, 0xEEF0D8, 0xC8D4FF),
}
LIGHTS = {"day": (1.0, 1.0, 1.0), "dusk": (0.93, 0.76, 0.76), "night": (0.57, 0.56, 0.86)}
"""How much of the land's red, green and blue each daylight leaves."""
