/* home.h - makes one daemon the only one for its state folder. */
#pragma once

#include "base/error.h"

typedef struct {
    char *path;
    int lock_fd, pid_fd;
    int watch_fd; /* readable when something in the folder is deleted; -1 if we cannot watch */
} Home;

/* Makes the folder private and locks it until the process ends. Waits while another daemon starts
 * or stops there, and fails with "daemon.exists" if one is serving. */
MUST_USE bool home_claim(Home *ret, GError **error);
/* Call when `watch_fd` is readable. */
bool home_was_deleted(const Home *home);
/* Removes a file of ours, such as the socket. */
void home_remove(const Home *home, const char *name);
