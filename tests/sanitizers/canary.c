/* Commits the fault that it is named, while confined, to show that a report would be noticed. */
#include <limits.h>

#include "base/confine.h"

static volatile int shared = INT_MAX;

static void *scribble(void *unused)
{
    shared = 0;
    return NULL;
}

int main(int argc, char **argv)
{
    g_autofree volatile char *small = g_malloc0((size_t)argc);
    if (g_str_equal(argv[1], "race")) {
        GThread *other = g_thread_new("other", scribble, NULL);
        g_usleep(G_USEC_PER_SEC / 10);
        scribble(NULL);
        g_thread_join(other);
        return 0;
    }
    g_autoptr(Confinement) confinement = confinement_new();
    if (!confinement_enter(confinement, NULL))
        return 0;
    return g_str_equal(argv[1], "overflow") ? shared + argc : small[argc];
}
