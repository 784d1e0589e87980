"""SVM with a kernel."""

from typing import Any

import numpy as np

from distbow.classifiers.kernels import KernelClassifier, KernelName
from distbow.classifiers.svm import Cost, solve_svms


class KernelSVM(KernelClassifier):
    """SVM with a kernel; by default intersection, as in spatial pyramid matching (Lazebnik 2006).

    The problem solved is `LinearSVM`'s, in the kernel's feature space.
    """

    kernel: KernelName = "intersection"
    C: Cost = 10.0

    def _solve(self, gram: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights, intercepts, self.converged_ = solve_svms(gram, labels, self.setting("C"))
        return weights, intercepts

    def report(self) -> dict[str, Any]:
        return {"converged": self.converged_}
