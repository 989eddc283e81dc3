# A shell and the core utilities, from Debian 12's packages. It has no package manager.
#
# Every Dockerfile here adds one component of packages.toml, whose unpacked folder is the build
# context. No step uses the network, so no mirror, proxy or CA setting can end up in an image.
FROM scratch
COPY . /
RUN chmod 1777 /tmp /var/tmp \
 && cp /usr/share/base-passwd/passwd.master /etc/passwd \
 && cp /usr/share/base-passwd/group.master /etc/group \
 && cp /usr/share/libc-bin/nsswitch.conf /etc/nsswitch.conf
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
CMD ["/bin/bash"]
