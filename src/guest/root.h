/* root.h - the file systems that commands see. */
#pragma once

#include <stdbool.h>

#define ROOT_WORKSPACE "/workspace"

/* At boot: finds the disks, and reads neither. */
bool root_prepare(void);
/* Makes the overlay of the image and the data disk the root. */
bool root_mount(void);
bool root_mount_share(void);
/* Writes everything out, and leaves the data disk clean and closed to further writes. */
bool root_settle(void);
