"""Fetching and unpacking corpora. A result has its name only once it is whole."""

import hashlib
import http.client
import lzma
import os
import re
import shutil
import stat
import tarfile
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from dimflow.common.errors import ConfigError, InputError
from dimflow.common.files import StrPath, atomic_path, scratch_name

MAX_UNPACKED_GB = 500.0
MAX_MEMBERS = 10_000_000
_TIMEOUT_SECONDS = 120
_DIGEST_LENGTHS = {32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}


def checksum_algorithm(checksum: str) -> str:
    if len(checksum) not in _DIGEST_LENGTHS or not re.fullmatch("[0-9a-fA-F]+", checksum):
        raise ConfigError(f'a checksum is the hexadecimal SHA-256, SHA-512, SHA-1 or MD5, not "{checksum}"')
    return _DIGEST_LENGTHS[len(checksum)]


def download(url: str, target: StrPath, checksum: str) -> None:
    digest = hashlib.new(checksum_algorithm(checksum), usedforsecurity=False)
    with atomic_path(target) as scratch, open(scratch, "wb") as file:
        try:
            with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
                while chunk := response.read(1 << 20):
                    digest.update(chunk)
                    file.write(chunk)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise InputError(f"cannot download {url}: {error}") from None
        if digest.hexdigest() != checksum.lower():
            raise InputError(
                f"{url}: the {file.tell():,} bytes that came have the {digest.name} {digest.hexdigest()}, "
                f"not {checksum}; the download broke off, or the file has changed"
            )


class _Member(NamedTuple):
    name: str
    size: int
    content: IO[bytes] | None  # None for a link or a device


def unpack(archive: StrPath, folder: StrPath, max_gb: float = MAX_UNPACKED_GB) -> None:
    """Unpack a tar or zip file in place of `folder`. Links, devices and paths that lead outside are refused."""
    scratch = scratch_name(folder)
    scratch.mkdir(parents=True)
    try:
        total = 0
        for count, (name, size, content) in enumerate(_members(archive), start=1):
            path = PurePosixPath(name.replace("\\", "/"))
            if path.is_absolute() or ".." in path.parts:
                raise InputError(f'{archive}: "{name}" would land outside the target folder')
            if content is None:
                raise InputError(f'{archive}: "{name}" is a link or a device; only files and folders are unpacked')
            if (total := total + size) > max_gb * 1e9 or count > MAX_MEMBERS:
                raise InputError(f"{archive}: it holds more than the limit of {max_gb:g} GB or {MAX_MEMBERS:,} files")
            (scratch / path).parent.mkdir(parents=True, exist_ok=True)
            with content, open(scratch / path, "wb") as file:
                shutil.copyfileobj(content, file)
        shutil.rmtree(folder, ignore_errors=True)  # what an interrupted run left
        os.replace(scratch, folder)
    except (OSError, EOFError, RuntimeError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{archive}: cannot be unpacked: {error}") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _members(archive: StrPath) -> Iterator[_Member]:
    """All but the folders. Neither library yields more bytes than a member announces."""
    with Path(archive).open("rb") as file:
        is_zip = file.read(2) == b"PK"
    if is_zip:
        with zipfile.ZipFile(archive) as zipped:
            for info in (info for info in zipped.infolist() if not info.is_dir()):
                is_link = stat.S_ISLNK(info.external_attr >> 16)
                yield _Member(info.filename, info.file_size, None if is_link else zipped.open(info))
    else:
        with tarfile.open(archive, "r|*") as tar:
            for member in (member for member in tar if not member.isdir()):
                yield _Member(member.name, member.size, tar.extractfile(member) if member.isfile() else None)
