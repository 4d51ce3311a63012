"""Learning from recordings: identifying a model, and replaying one."""
