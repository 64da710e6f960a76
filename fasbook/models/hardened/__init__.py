"""The ``hardened`` classifier: an ensemble with a veto. The `layout` module imports torch."""

from fasbook.models.hardened.ensemble import Ensemble
from fasbook.models.hardened.members import ForestMember, Member

__all__ = ["Ensemble", "ForestMember", "Member"]
