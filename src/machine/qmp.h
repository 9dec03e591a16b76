/* qmp.h - QEMU's monitor protocol. One thread at a time may use a connection. */
#pragma once

#include "base/json.h"

typedef struct Qmp Qmp;

/* Takes `fd`, and waits until QEMU is ready for commands. */
Qmp *qmp_open(int fd, GError **error);
void qmp_free(Qmp *qmp);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Qmp, qmp_free)

/* Takes `arguments`, which may be NULL. */
bool qmp_run(Qmp *qmp, const char *command, json_t *arguments, GError **error);

/* Gives QEMU a copy of `fd`, which it can then open as /dev/fdset/SET. */
MUST_USE bool qmp_add_fd(Qmp *qmp, int set, int fd, GError **error);
void qmp_remove_fds(Qmp *qmp, int set);
/* Gives QEMU a copy of `fd`, which a migration can then use as fd:NAME. */
MUST_USE bool qmp_name_fd(Qmp *qmp, const char *name, int fd, GError **error);

/* Returns once the guest has run since the connection opened. */
MUST_USE bool qmp_await_resume(Qmp *qmp, GError **error);
