"""Kubernetes and Kubeflow."""
