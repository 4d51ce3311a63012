"""What fails a run and ends a Gymnasium episode: falls, crashes, leaving a track, getting lost."""
