# What cibuildwheel expects of a manylinux image, on top of CPython 3.12.
#
# The tag is earned by the compiler, which sees only glibc 2.28 and links libstdc++ statically,
# and auditwheel checks it. The glibc that the image itself runs on is newer.
ARG BASE
FROM $BASE
COPY . /opt/manygpu/wheel-tools
# cibuildwheel runs its own helper scripts with cp39.
RUN ln -s cp312-cp312 /opt/python/cp39-cp39 \
 && ln -s /opt/manygpu/wheel-tools/bin/uv /usr/local/bin/uv \
 && printf '%s\n' '#!/bin/sh' 'export PYTHONPATH=/opt/manygpu/wheel-tools/site' \
      'exec /opt/python/cp312-cp312/bin/python -P -m auditwheel "$@"' > /usr/local/bin/auditwheel \
 && chmod 755 /usr/local/bin/auditwheel
ENV CC=/opt/manygpu/host/bin/x86_64-conda-linux-gnu-gcc \
    CXX=/opt/manygpu/host/bin/x86_64-conda-linux-gnu-g++ \
    LDFLAGS="-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL" \
    AUDITWHEEL_ARCH=x86_64 \
    AUDITWHEEL_POLICY=manylinux_2_28 \
    AUDITWHEEL_PLAT=manylinux_2_28_x86_64
