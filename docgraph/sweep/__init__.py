"""Spaces, planning and running. The only importer of Ray and Optuna."""
