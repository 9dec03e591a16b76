#include "base/paths.h"

#include <glib.h>

char *paths_home(void)
{
    const char *home = g_getenv("KOSA8_HOME");
    if (home && *home)
        return g_canonicalize_filename(home, NULL);
    return g_build_filename(g_get_user_state_dir(), "kosa8", NULL);
}

char *paths_program(const char *name)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(self ? self : "/");
    return g_canonicalize_filename(name, folder);
}

char *paths_asset(const char *name)
{
    g_autofree char *relative = g_build_filename("..", "share", "kosa8", name, NULL);
    return paths_program(relative);
}
