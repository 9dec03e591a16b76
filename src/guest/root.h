/* root.h - the file systems that commands see. */
#pragma once

#include <stdbool.h>

#define ROOT_WORKSPACE "/workspace"
#define ROOT_OWN_FOLDER "/run/kosa8"
/* Links by which root reaches the two disks, once the overlay hides them. */
#define ROOT_IMAGE ROOT_OWN_FOLDER "/image"
#define ROOT_DATA ROOT_OWN_FOLDER "/data"

/* At boot: finds the disks, and reads neither. */
bool root_prepare(void);
/* Makes the overlay of the image and the data disk the root. */
bool root_mount(void);
bool root_mount_share(void);
bool root_mount_share_on(const char *folder);
/* Writes everything out, and leaves the data disk clean and closed to further writes. */
bool root_settle(void);
