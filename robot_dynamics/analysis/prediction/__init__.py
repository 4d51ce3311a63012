"""`replay`: how far ahead a model predicts a recording."""
