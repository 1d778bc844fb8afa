"""Fine-tuning of the ALBERT verifier: `python -m models.training --help`."""
