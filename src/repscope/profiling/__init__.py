"""The main job: every analysis across depth, for one model or several."""
