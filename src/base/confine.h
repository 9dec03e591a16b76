/* confine.h - seccomp and Landlock allow lists for processes that meet hostile bytes.
 *
 * A new Confinement allows computing, memory, threads, clocks, signals to oneself, and I/O on
 * descriptors already held. It opens no path. Any other call fails with EPERM. */
#pragma once

#include "base/error.h"

typedef struct Confinement Confinement;

typedef enum {
    CONFINE_READ,
    CONFINE_EXECUTE, /* and read */
    CONFINE_WRITE,   /* and read; in a folder, also create and remove */
} ConfineAccess;

/* 0 if the kernel has no Landlock, in which case nothing can be confined. */
int confine_landlock_version(void);

Confinement *confinement_new(void);
void confinement_free(Confinement *confinement);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Confinement, confinement_free)

/* A file, or a folder and all beneath it. A path that does not exist allows nothing. */
void confinement_allow_path(Confinement *confinement, const char *path, ConfineAccess access);
/* The program, and the system's or the bundle's libraries, for one that begins before exec. */
void confinement_allow_program(Confinement *confinement, const char *path);
/* Looking up names, connecting over IP, and checking certificates. Offline, only the last. */
void confinement_allow_dialling(Confinement *confinement);
/* System call names, separated by spaces. */
void confinement_allow_calls(Confinement *confinement, const char *names);
/* One call, only when its argument at `index` equals `value`. */
void confinement_allow_call_with(Confinement *confinement, const char *name, unsigned index,
                                 uint64_t value);

/* Of any file, since Landlock cannot limit it. Never to set-user-ID, with which no file can be
 * created either: whoever ran it would become this user. */
void confinement_allow_mode_changes(Confinement *confinement);

/* Every ioctl of one driver, by the type byte of its requests. */
void confinement_allow_ioctls(Confinement *confinement, uint8_t type);

/* Confines the calling process for good. Call it before starting any thread. */
MUST_USE bool confinement_enter(Confinement *confinement, GError **error);

/* The two halves of confinement_enter(). The second is safe between fork and exec; it sets errno.
 */
MUST_USE bool confinement_compile(Confinement *confinement, GError **error);
MUST_USE bool confinement_apply(const Confinement *confinement);
/* The one exec that confinement_allow_program() allows. It returns only on failure. */
void confinement_exec(const Confinement *confinement, const char *const *argv,
                      const char *const *environment);
