"""Giving each contact the force that it had in the last step, in linear time."""

from __future__ import annotations

from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.world.collision.collision import CONTACT_SIZE, FIRST, FORCE, KEY, SECOND


@inline
def _same(a: Array, b: Array) -> bool:
    return bool(a[KEY] == b[KEY] and a[FIRST] == b[FIRST] and a[SECOND] == b[SECOND])


@inline
def _bucket(contact: Array, buckets: int) -> int:
    return (int(contact[FIRST]) * 7919 + int(contact[SECOND]) * 31 + int(contact[KEY])) % buckets


@routine
def warm_start(contacts: Array, last: Array) -> None:
    """Copy the forces of `last` to the same contacts, and give the others none."""
    memory = scratch(0.0, 2, len(last) + 1)
    heads, following, hashed = memory[0], memory[1], False
    for i in range(len(contacts)):
        contact, found = contacts[i], i
        if i >= len(last) or not _same(contact, last[i]):  # Most steps change no contact.
            if not hashed:
                for k in range(len(heads)):
                    heads[k] = -1.0
                for k in range(len(last)):
                    bucket = _bucket(last[k], len(heads))
                    following[k], heads[bucket] = heads[bucket], k
            found, hashed = int(heads[_bucket(contact, len(heads))]), True
            while found >= 0 and not _same(contact, last[found]):
                found = int(following[found])
        for k in range(FORCE, CONTACT_SIZE):
            contact[k] = last[found, k] if found >= 0 else 0.0
    release(memory)
