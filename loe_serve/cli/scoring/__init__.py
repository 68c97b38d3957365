"""Commands that score applicants without the service, or export a model to do so."""
