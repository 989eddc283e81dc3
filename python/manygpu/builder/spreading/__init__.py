"""Caches nvcc's work for each target apart, and has other machines do it, through sccache.

    build's container:  ccache -> nvcc -> steps.py, in place of cicc and ptxas
                                               | a step, as a tar file, over a socket
    this host:                            relay.py -> sccache.py -> its cache, or a worker
    a worker:                                                       run-step.sh

The build never meets sccache, its token or its cache, and this host never opens a step.
"""
