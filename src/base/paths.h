/* paths.h - where kosa8 keeps and finds things. The caller frees each result. */
#pragma once

/* $KOSA8_HOME, or $XDG_STATE_HOME/kosa8, as an absolute path. It may not exist yet. */
char *paths_home(void);
/* A program in the same folder as the running one. */
char *paths_program(const char *name);
/* A file under ../share/kosa8, seen from the running program. */
char *paths_asset(const char *name);

#define PATHS_BUNDLE_MANIFEST "bundle.json"
#define PATHS_BUNDLE_LOADER "lib/ld-linux-x86-64.so.2"

/* A file of the air-gap bundle that the running program came in, or for NULL its folder. NULL if
 * it came in none. */
char *paths_bundled(const char *name);
/* Puts such a bundle's QEMU, git and other tools first on PATH. Call it before any thread. */
void paths_prefer_bundled(void);
