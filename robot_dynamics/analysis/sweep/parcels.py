"""What a worker needs of the parcels."""

from robot_dynamics.scenario.parcels import Parcel, delivered, forget_stale_modules, unpack

__all__ = ["Parcel", "delivered", "forget_stale_modules", "unpack"]
