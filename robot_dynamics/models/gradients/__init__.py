"""Gradients of a rollout's cost, by the adjoint method."""
