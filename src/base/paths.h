/* paths.h - where kosa8 keeps and finds things. The caller frees each result. */
#pragma once

/* $KOSA8_HOME, or $XDG_STATE_HOME/kosa8, as an absolute path. It may not exist yet. */
char *paths_home(void);
/* A program in the same folder as the running one. */
char *paths_program(const char *name);
/* A file under ../share/kosa8, seen from the running program. */
char *paths_asset(const char *name);
