"""The Family base class, and finding the family of a model."""

from __future__ import annotations

from robot_dynamics.core import registry
from robot_dynamics.models.model import Model


class Family:
    """What is particular to one kind of robot. This base class suits any equations.

    Code outside `robots/` asks these members, and never which family or model class it has.
    """

    references = ""  # The group of reference types that it adds to those for any model.

    def __init__(self, model: Model) -> None:
        self.model = model

    @staticmethod
    def recognises(model: Model) -> bool:
        """Tell whether a model that names no family, such as a user's, belongs to this one."""
        return False


def family_of(model: Model) -> Family:
    """Return the family that a model names, or else the first that recognises it."""
    for name in [model.family] if model.family else registry.TYPES["family"]:
        kind = registry.lookup("family", name, Family)
        if model.family or kind.recognises(model):
            return kind(model)
    return Family(model)
