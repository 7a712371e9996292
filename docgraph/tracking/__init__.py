"""Runs and the registry. The only importer of MLflow."""
