"""The CPU time that Linux's control groups allow this process, as `docker run --cpus` sets it."""

from pathlib import Path, PurePosixPath


def cpu_quota(root: Path) -> float | None:
    """In CPUs: the tightest limit on the process's group or any group above it."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return None
    quotas = []
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 2 names no controllers. A container sees its own group at the top, whatever the path says.
        mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        group = PurePosixPath(path.lstrip("/"))
        quotas += [_limit(mount / folder, files) for folder in (group, *group.parents)]
    return min((quota for quota in quotas if quota is not None), default=None)


def _limit(group: Path, files: tuple[str, ...]) -> float | None:
    try:
        quota_us, period_us = " ".join((group / name).read_text() for name in files).split()
    except (OSError, ValueError):
        return None
    # No limit is "max" in version 2 and -1 in version 1.
    return int(quota_us) / int(period_us) if quota_us.isdigit() else None
