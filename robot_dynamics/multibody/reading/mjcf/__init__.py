"""From an MJCF file, through MuJoCo's parser and compiler, to a description."""
