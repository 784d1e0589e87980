"""Making sure that every node of a cluster can reach the workspace and the images."""

import hashlib
import secrets
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from distbow import plugins
from distbow.cluster.session import Cluster
from distbow.errors import InputError
from distbow.locations import is_url, read_file, redact
from distbow.store.workspace import Workspace

File = tuple[str, str]  # where it is, and the SHA-256 of its bytes

_SAMPLE = 8
_UPLOAD_THREADS = 8


def sample_of(files: Sequence[File]) -> list[File]:
    return list(files[:: max(1, len(files) // _SAMPLE)])


def nodes_see(cluster: Cluster, workspace: Workspace, sample: Sequence[File]) -> bool:
    """Whether all nodes can read these local images. Any other lack of access is an error."""
    token = workspace.root / "running" / f"{secrets.token_hex(8)}.probe"
    workspace.write_bytes(token, b"")
    try:
        answers = cluster.on_every_node(_probe, token, sample)
    finally:
        token.unlink(missing_ok=True)
    for node, (store_problem, image_problem) in answers.items():
        if store_problem:
            raise InputError(
                f"node {node} cannot use the workspace {workspace.root} ({store_problem}): give "
                "--workspace a shared folder or s3://BUCKET/PREFIX, and each node its credentials"
            )
        if image_problem and is_url(sample[0][0]):
            raise InputError(f"node {node} cannot read the images: {image_problem}")
    if not answers:  # an autoscaler has added no node yet, and one would not see local files
        return not sample or is_url(sample[0][0])
    return not any(image_problem for _, image_problem in answers.values())


def _probe(token: Path, sample: Sequence[File]) -> tuple[str, str]:
    problems = ["", ""]
    try:
        token.read_bytes()
        token.write_bytes(b"")
    except Exception as error:
        problems[0] = (
            "it is not there" if isinstance(error, FileNotFoundError) else redact(str(error))
        )
    try:
        for file in sample:
            read_unchanged(*file)
    except Exception as error:
        problems[1] = redact(str(error))
    return problems[0], problems[1]


def check_own_code(cluster: Cluster) -> None:
    """Every task checks the user's modules. An empty one does so before it needs to import them."""
    if plugins.named:
        cluster.on_every_node(bool)


def read_unchanged(file: str, digest: str) -> bytes:
    try:
        data = read_file(file)
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{file}: {error.strerror or 'cannot be read'}") from None
    if hashlib.sha256(data).hexdigest() != digest:
        raise InputError(f"{file} changed after it was checked: run the job again")
    return data


def upload(workspace: Workspace, files: Iterable[File], progress: bool) -> dict[str, str]:
    """Copy images into the workspace, unless they are there. Returns each digest's place."""
    sources = {digest: file for file, digest in files}
    missing = sorted(sources.keys() - {path.name for path in workspace.uploads.glob("*")})

    def copy(digest: str) -> None:
        workspace.write_bytes(workspace.uploads / digest, read_unchanged(sources[digest], digest))

    with ThreadPoolExecutor(_UPLOAD_THREADS) as pool:
        copies = pool.map(copy, missing)
        for _ in tqdm(
            copies, "uploading ", len(missing), unit="image", disable=not (progress and missing)
        ):
            pass
    return {digest: f"{workspace.uploads}/{digest}" for digest in sources}
