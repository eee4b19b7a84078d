"""Reading files straight from git clones, which need no work tree."""

import re
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from facegate.errors import InputError


@dataclass(frozen=True)
class Snapshot:
    repository: str  # owner/name on GitHub
    commit: str

    def listing(self, clones: Path, pattern: str) -> dict[str, str]:
        """The object name of each path that matches."""
        listing = subprocess.run([*self._git(clones), "ls-tree", "-rz", self.commit], capture_output=True)
        if listing.returncode:
            raise InputError(
                f"{self._folder(clones)} does not hold commit {self.commit}: "
                f"run `git clone --bare https://github.com/{self.repository} {self._folder(clones)}`"
            )
        entries = re.findall(r" blob (\w+)\t([^\0]+)", listing.stdout.decode())
        return {path: name for name, path in entries if re.search(pattern, path)}

    def files(self, clones: Path, names: Iterable[str]) -> Iterator[bytes]:
        pipe = subprocess.PIPE
        with subprocess.Popen([*self._git(clones), "cat-file", "--batch"], stdin=pipe, stdout=pipe) as git:
            assert git.stdin is not None
            assert git.stdout is not None
            for name in names:
                git.stdin.write(f"{name}\n".encode())
                git.stdin.flush()
                size = git.stdout.readline().split()[-1]
                if not size.isdigit():
                    raise InputError(f"{self._folder(clones)} is incomplete: it lacks the object {name}")
                yield git.stdout.read(int(size) + 1)[:-1]

    def text(self, clones: Path, path: str) -> str:
        (content,) = self.files(clones, self.listing(clones, f"^{re.escape(path)}$").values())
        return content.decode()

    def _folder(self, clones: Path) -> Path:
        return clones / self.repository

    def _git(self, clones: Path) -> list[str]:
        return ["git", "--git-dir", str(self._folder(clones))]
