# The layer that all images share: gcc 14 with a glibc 2.28 sysroot, CMake, Ninja and ccache.
ARG BASE
FROM $BASE
USER 0
COPY . /opt/manygpu/host
ENV PATH=/opt/manygpu/host/commands:$PATH LANG=C.UTF-8
