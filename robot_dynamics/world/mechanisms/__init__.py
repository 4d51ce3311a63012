"""Ball joints, closed loops and cables within a step. Other worlds compile none of this."""
