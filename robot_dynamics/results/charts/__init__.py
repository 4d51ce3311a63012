"""The plots of a log, described as data. `view/plots/` draws them."""
