/* distribution.h - what this host's distribution calls the packages that we need. */
#pragma once

#include <stdbool.h>

typedef enum {
    PACKAGE_QEMU,
    PACKAGE_QEMU_IMG,
    PACKAGE_E2FSPROGS,
    PACKAGE_GIT,
    PACKAGE_SQUASHFS_TOOLS,
} HostPackage;

/* A sentence that says how to install it here. The caller frees it. */
char *distribution_install_advice(HostPackage package);

/* Debian itself, the only host on which `make` can build the guest's files. */
bool distribution_is_debian(void);
