from robot_dynamics.core.errors import choices


def test_the_nearest_name_is_found_in_any_letter_case():
    feet = ["FL_foot", "FR_foot", "RL_foot", "RR_foot"]
    for foot in feet:
        assert choices(foot.lower(), feet).startswith(f"Did you mean '{foot}'?")
