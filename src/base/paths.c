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

char *paths_bundled(const char *name)
{
    g_autofree char *top = paths_program("..");
    g_autofree char *manifest = g_build_filename(top, PATHS_BUNDLE_MANIFEST, NULL);
    return g_file_test(manifest, G_FILE_TEST_EXISTS) ? g_build_filename(top, name, NULL) : NULL;
}

void paths_prefer_bundled(void)
{
    g_autofree char *tools = paths_bundled("libexec");
    if (!tools)
        return;
    const char *before = g_getenv("PATH");
    g_autofree char *path = g_strconcat(tools, ":", before ? before : "/usr/bin:/bin", NULL);
    g_setenv("PATH", path, TRUE);
}
