"""The counterfactual statements of the paper's appendix E, each under the preconditions of its English wording."""

from mvalign.causal import Statement
from mvalign.causal.statements import Claim, Event

_SPELLS = "spell_projectile|spell_cloud|spell_golem|spell_snail|spell_levitate"
_NO_SPELL = "idle|melee_attack|ranged_attack|defend|dodge"
_NO_STAFF = "short_sword|long_sword|dagger|bow|throwing_knife"
_FIRE = "a.element=fire a.weapon_element=fire"
_MELEE = "a.weapon_range=melee a.action=melee_attack"
_IDLE_WIZARD = "a.weapon=staff a.action=idle"
_HIT = "a.action=spell_projectile d.is_attacked=1 d.does_block=0 d.does_dodge=0 d.is_hurt=1"
_BLOCKED = "a.action=spell_projectile a.form=normal d.action=defend d.does_block=1 d.is_hurt=0"
_GROUNDED = "d.weapon=staff d.action=idle d.stance=grounded"

# Name, text, given, do, claim, then. `a.` is the fighter who attacks in the paper's telling, `d.` the one who defends.
_TABLE: dict[str, list[tuple[str, str, str, str, Claim, str]]] = {
    "shield": [
        ("E.1.4-1", "With a light weapon for the heavy one, the fighter could have carried a shield.",
         "d.weapon_class=heavy d.has_shield=0", "d.weapon_class=light", "possibly", "d.has_shield=1"),
        ("E.1.4-2", "With a shield, the fighter could have blocked.",
         "d.has_shield=0 d.does_block=0", "d.has_shield=1", "possibly", "d.does_block=1"),
        ("E.1.4-3", "Had the shield blocked, its bearer would not have been hurt.",
         "d.has_shield=1 d.does_block=0 d.is_hurt=1", "d.does_block=1", "always", "d.is_hurt=0"),
    ],
    "elemental_immunity": [
        ("E.2.4-1a", "Turned to ice, a fire fighter could not have kept a fire weapon.",
         _FIRE, "a.element=ice", "never", "a.weapon_element=fire"),
        ("E.2.4-1b", "Turned to ice, a fire fighter could have had an ice weapon.",
         _FIRE, "a.element=ice", "possibly", "a.weapon_element=ice"),
        ("E.2.4-1c", "Turned to ice, a fire fighter could have had a plain weapon.",
         _FIRE, "a.element=ice", "possibly", "a.weapon_element=none"),
        ("E.2.4-2a", "With no element, a fire fighter could have kept a fire weapon.",
         _FIRE, "a.element=none", "possibly", "a.weapon_element=fire"),
        ("E.2.4-2b", "With no element, a fire fighter could have had an ice weapon.",
         _FIRE, "a.element=none", "possibly", "a.weapon_element=ice"),
        ("E.2.4-2c", "With no element, a fire fighter could have had a plain weapon.",
         _FIRE, "a.element=none", "possibly", "a.weapon_element=none"),
        ("E.2.4-3", "Turned to fire, an ice fighter struck by an ice weapon would have been hurt.",
         "a.weapon_element=ice d.element=ice d.is_immune_to_attack=1 d.does_block=0 d.does_dodge=0",
         "d.element=fire", "always", "d.is_hurt=1"),
    ],
    "weapon_range": [
        ("E.3.4-1", "With a bow for the short sword, the weapon would have been ranged.",
         "a.weapon=short_sword a.weapon_range=melee", "a.weapon=bow", "always", "a.weapon_range=ranged"),
        ("E.3.4-2a", "With a ranged weapon, the melee attack would have been a ranged one.",
         _MELEE, "a.weapon_range=ranged", "always", "a.action=ranged_attack"),
        ("E.3.4-2b", "With a ranged weapon, there would have been no melee attack.",
         _MELEE, "a.weapon_range=ranged", "never", "a.action=melee_attack"),
    ],
    "spell_casting": [
        ("E.4.4-1", "As a wizard, the fighter could have had a staff.",
         f"a.class=warrior|archer|assassin a.weapon={_NO_STAFF}", "a.class=wizard", "possibly", "a.weapon=staff"),
        ("E.4.4-2", "With a staff, the fighter could have cast a spell.",
         f"a.weapon={_NO_STAFF} a.action={_NO_SPELL}", "a.weapon=staff", "possibly", f"a.action={_SPELLS}"),
        ("E.5.4-1", "Had the idle wizard cast a projectile, the foe would have been attacked.",
         f"{_IDLE_WIZARD} d.is_attacked=0", "a.action=spell_projectile", "always", "d.is_attacked=1"),
        ("E.5.4-2", "Had the foe blocked the projectile, it would not have hurt.",
         _HIT, "d.does_block=1", "always", "d.is_hurt=0"),
        ("E.5.4-3", "Had the foe dodged the projectile, it would not have hurt.",
         _HIT, "d.does_dodge=1", "always", "d.is_hurt=0"),
        ("E.5.5-1", "Had the idle wizard cast a cloud, it would have lifted them.",
         _GROUNDED, "d.action=spell_cloud", "always", "d.stance=elevated"),
        ("E.5.5-2", "Up on a cloud, the wizard would have dodged and not been hurt.",
         f"{_GROUNDED} d.is_attacked=1 d.is_hurt=1", "d.stance=elevated", "always", "d.does_dodge=1 d.is_hurt=0"),
        ("E.5.6-1", "Had the idle wizard cast the golem spell, they would have been a golem.",
         f"{_IDLE_WIZARD} a.form=normal", "a.action=spell_golem", "always", "a.form=golem"),
        ("E.5.6-2", "A golem's blow would not have been blocked.",
         _BLOCKED, "a.form=golem", "never", "d.does_block=1"),
        ("E.5.6-3", "A golem's blow would have hurt the foe who blocked the projectile.",
         _BLOCKED, "a.form=golem", "always", "d.is_hurt=1"),
        ("E.5.7-1", "Had the wizard cast the snail spell, the foe would have been a snail.",
         "a.weapon=staff a.action=idle|spell_projectile d.form=normal",
         "a.action=spell_snail", "always", "d.form=snail"),
        ("E.5.7-2", "As a snail, the foe would not have blocked.",
         _BLOCKED, "d.form=snail", "never", "d.does_block=1"),
        ("E.5.7-3", "Had the wizard cast the snail spell, the follow-up would have hurt the foe who blocked.",
         _BLOCKED, "a.action=spell_snail", "always", "d.does_block=0 d.is_hurt=1"),
        ("E.5.8-1", "Had the wizard cast levitation, the foe would have been lifted.",
         "a.weapon=staff a.action=idle|spell_projectile d.stance=grounded",
         "a.action=spell_levitate", "always", "d.stance=levitating"),
        ("E.5.8-2", "Lifted into the air, the foe would not have blocked.",
         _BLOCKED, "d.stance=levitating", "never", "d.does_block=1"),
    ],
}  # fmt: skip


def statements(attacker: str, defender: str) -> list[Statement]:
    """The statements, with the fighters in these roles."""

    def event(words: str) -> Event:
        pairs = (word.replace("a.", f"{attacker}_").replace("d.", f"{defender}_").split("=") for word in words.split())
        return {name: tuple(values.split("|")) for name, values in pairs}

    return [
        Statement(name, mechanic, text, event(given), {k: v for k, (v,) in event(do).items()}, event(then), claim)
        for mechanic, rows in _TABLE.items()
        for name, text, given, do, claim, then in rows
    ]
