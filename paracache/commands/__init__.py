"""One module for each group of commands. Heavy imports stay inside them, so that --help is quick."""
