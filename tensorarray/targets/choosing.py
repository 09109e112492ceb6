"""Which targets a user's `targets=` and `system=` mean."""

from __future__ import annotations

from collections.abc import Sequence

from ..base.errors import ModelError
from . import ARCHITECTURE, OWN_SYSTEM, TARGETS, Target, own_targets
from .systems import SYSTEM_OPTIONS


def target_names(targets: str | Sequence[str] | None) -> list[str]:
    """By default they are all those of this machine's architecture."""
    if targets is None:
        return own_targets()
    names = [targets] if isinstance(targets, str) else list(dict.fromkeys(targets))
    if not names or not all(name in TARGETS for name in names):
        raise ModelError(f"the targets must be some of {list(TARGETS)}, but they are {names}")
    return names


def _under(option: str, target: Target) -> Target | None:
    systems = target.systems or (target.system,)
    return next((target.on(system) for system in systems if system.option == option), None)


def _defaults(option: str) -> list[str]:
    """Return a system's targets of this machine's architecture, or else of its only one."""
    possible = [target for target in TARGETS.values() if _under(option, target)]
    chosen = [target for target in possible if target.architecture == ARCHITECTURE] or possible
    names = [target.name for target in chosen]
    if len({target.architecture for target in chosen}) > 1:
        raise ModelError(f"the system {option} has the targets {names}; choose one with --target")
    return names


def library_targets(targets: str | Sequence[str] | None, system: str | None) -> list[Target]:
    """Return those of one library, which share a system and an architecture."""
    if system is not None and system not in SYSTEM_OPTIONS:
        raise ModelError(f"the system must be one of {SYSTEM_OPTIONS}, but it is {system!r}")
    names = _defaults(system) if system and targets is None else target_names(targets)
    if not names:
        raise ModelError(f"this machine is none of {list(TARGETS)}; choose one with --target")
    if len({TARGETS[name].architecture for name in names}) > 1:
        raise ModelError(f"a library is for one architecture, but the targets are {names}")
    first = TARGETS[names[0]]
    chosen = _under(system, first) if system else first
    if chosen is None or (system is None and first.systems and first.system != OWN_SYSTEM):
        own = " or ".join(x.option for x in first.systems or (first.system,))
        wanted = system or OWN_SYSTEM.option
        others = [name for name, target in TARGETS.items() if _under(wanted, target)]
        raise ModelError(
            f"there is no library for {first.name} with the system {wanted}. Choose {own} with "
            f"--system, or one of {others} with --target."
        )
    return [TARGETS[name].on(chosen.system) for name in names]
