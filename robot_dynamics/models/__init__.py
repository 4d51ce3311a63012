"""Models: equations, parameters and their discrete forms."""
