"""The report's template, styles and scripts."""
