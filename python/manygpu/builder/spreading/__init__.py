"""Caches the code for each GPU target apart, and has other machines compile it, through sccache.

    build's container:  ccache -> inside/nvcc.py or inside/clang.py
                                      | a step, as a tar file, over a socket
    this host:                    relay.py -> sccache.py -> its cache, or a worker
    a worker:                                               run-step.sh

The build never meets sccache, its token or its cache, and this host never opens a step.
"""
