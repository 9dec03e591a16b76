/* programs.h - finds the host's programs that machines need, and says what QEMU may do. */
#pragma once

#include "base/confine.h"

/* Each returns a path for the caller to free, or fails with the package to install. */
char *programs_find_qemu(GError **error);
char *programs_find_qemu_img(GError **error);
char *programs_find_mkfs(GError **error);

/* What any of QEMU's programs needs in order to start and to use disks that it can open. */
void programs_allow_qemu(Confinement *confinement, const char *program);
