"""Evaluate and compare bag-of-visual-words image classifiers."""
