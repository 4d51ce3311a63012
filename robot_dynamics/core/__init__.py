"""What every layer uses: errors, settings, signals, the registry, and compiling."""
