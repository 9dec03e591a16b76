/* boot.h - from a bare kernel to one that is ready for the host, with neither disk mounted. */
#pragma once

#include <stdbool.h>

#define DEVICE_PATH_SIZE 64

bool boot_prepare(void);
/* The control port, non-blocking, or -1. */
int boot_open_port(void);
bool boot_find_disk(const char *serial, char ret_path[static DEVICE_PATH_SIZE]);
