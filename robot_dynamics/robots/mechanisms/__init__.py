"""Small mechanisms: pendulums, the cart-pole, and a rotating rigid body."""
