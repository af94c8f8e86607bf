"""What a training's steps optimise: a file for each kind."""
