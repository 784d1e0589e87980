import ipaddress
import json
import os
import re
import subprocess

from samples import command


def test_a_run_touches_loopback_alone(stripes, tmp_path):
    trace = ["strace", "--seccomp-bpf", "-fqo", tmp_path / "calls", "-e", "connect,bind,sendto"]
    # What the suite's own sandbox switches off, the package must switch off itself.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "MLFLOW_", "PYTEST"))}
    job = command("run", stripes, "codebook.words=16", "protocol.splits=1", "--json")
    done = subprocess.run(
        [*trace, *job], cwd=tmp_path, env={**env, "HOME": str(tmp_path)}, capture_output=True
    )
    assert json.loads(done.stdout)["results"][0]["accuracy"]["mean"] > 0.9
    found = re.findall(r'(?:inet_addr\(|AF_INET6, )"(.+?)"', (tmp_path / "calls").read_text())
    assert found
    assert {
        a for a in found if not ipaddress.ip_address(a.removeprefix("::ffff:")).is_loopback
    } == set()
