"""The plots of a log, described as data. `results/plots/` draws them."""
