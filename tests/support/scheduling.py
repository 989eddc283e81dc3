"""How pytest-xdist shares the tests out among its workers."""

import re

from xdist.scheduler import LoadFileScheduling


class ByFileOrEmulatedTarget(LoadFileScheduling):
    """A file's tests share their builds, and an emulated target's tests share one process."""

    def _split_scope(self, nodeid):
        site = re.search(r"gfx[\w:+-]+?-emulated", nodeid)
        return site[0] if site else super()._split_scope(nodeid)
