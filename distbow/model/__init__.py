"""The whole pipeline as scikit-learn estimators, and the file that holds a fitted one."""
