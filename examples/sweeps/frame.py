"""A Hummingbird with arms of any length, which weigh more and carry the motors further out."""

from robot_dynamics.robots.multirotor.quadrotor import PRESETS, Quadrotor

STOCK = PRESETS["hummingbird"]
MOTOR = 0.04  # [kg] at the end of each arm; assumed
TUBE = 0.1  # [kg/m] of an arm; assumed


def arms(length):
    """Return the mass [kg] of four arms with their motors, and its inertia about z [kg·m²]."""
    return 4 * (MOTOR + TUBE * length), 4 * (MOTOR + TUBE * length / 3) * length**2


class Frame(Quadrotor):
    def __init__(self, **given):
        length = self.check(given).arm_length or STOCK["arm_length"]
        (mass, spin), (stock_mass, stock_spin) = arms(length), arms(STOCK["arm_length"])
        shares = zip(STOCK["inertia"], (0.5, 0.5, 1.0), strict=True)
        built = {
            "preset": "hummingbird",
            "mass": STOCK["mass"] + mass - stock_mass,
            "inertia": [stock + share * (spin - stock_spin) for stock, share in shares],
        }
        super().__init__(**(built | given))
