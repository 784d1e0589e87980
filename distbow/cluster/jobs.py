"""Ray's Jobs API."""

import logging
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from distbow.cluster.session import runtime_environment
from distbow.errors import InputError
from distbow.locations import check_no_credentials, redact


class JobServer:
    """Authenticates with the token in RAY_AUTH_TOKEN, RAY_AUTH_TOKEN_PATH or ~/.ray/auth_token."""

    def __init__(self, address: str) -> None:
        check_no_credentials(address)
        self.address = address if "://" in address else f"http://{address}"
        from ray.job_submission import JobSubmissionClient

        for name in ("ray", "ray.dashboard.modules.dashboard_sdk"):
            logging.getLogger(name).setLevel(logging.WARNING)
        with self._explained():
            self._client = JobSubmissionClient(self.address)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from ray.exceptions import AuthenticationError

        try:
            yield
        except AuthenticationError:
            raise InputError(
                f"Ray at {self.address} refused the token: set RAY_AUTH_TOKEN to the cluster's"
            ) from None
        except (OSError, RuntimeError) as error:
            reason = redact(str(error)).strip().splitlines()[-1]
            raise InputError(f"Ray's job server at {self.address}: {reason}") from None

    def submit(self, name: str, command: str, metadata: Mapping[str, str]) -> None:
        with self._explained(), runtime_environment() as environment:
            self._client.submit_job(
                entrypoint=command,
                submission_id=name,
                runtime_env=environment,
                metadata=dict(metadata),
            )

    def details(self, name: str) -> Any:
        with self._explained():
            return self._client.get_job_info(name)

    def log(self, name: str) -> str:
        with self._explained():
            return str(self._client.get_job_logs(name))

    def follow(self, name: str) -> None:
        """Copy the job's log to stderr until the job ends."""
        copied, ended = 0, False
        while not ended:
            time.sleep(0.5)
            ended = self.details(name).status.is_terminal()
            log = self.log(name)
            print(log[copied:], end="", file=sys.stderr, flush=True)
            copied = len(log)

    def wait(self, name: str) -> Any:
        while not (details := self.details(name)).status.is_terminal():
            time.sleep(0.25)
        return details

    def stop(self, name: str) -> Any:
        with self._explained():
            self._client.stop_job(name)
        return self.wait(name)
