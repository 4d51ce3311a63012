"""Ray casting: how far each ray travels until it meets a surface."""
