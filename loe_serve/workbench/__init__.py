"""The workbench: a local page on which people see a model, change it and see who is affected."""
