#include "machine/programs.h"

#include <stdlib.h>
#include <sys/prctl.h>

#include "base/distribution.h"

static char *find(const char *name, HostPackage package, GError **error)
{
    g_autofree char *path = g_find_program_in_path(name);
    /* Debian leaves sbin off an ordinary user's PATH. */
    g_autofree char *in_sbin = g_build_filename("/usr/sbin", name, NULL);
    if (!path && !strchr(name, '/'))
        path = g_find_program_in_path(in_sbin);
    if (path)
        return g_steal_pointer(&path);
    g_autofree char *advice = distribution_install_advice(package);
    return fail_null(error, "host.not_found", "%s is not installed\n%s Then run `kosa8 doctor`.",
                     name, advice);
}

char *programs_find_qemu(GError **error)
{
    const char *chosen = g_getenv("KOSA8_QEMU");
    return find(chosen && *chosen ? chosen : "qemu-system-x86_64", PACKAGE_QEMU, error);
}

char *programs_find_qemu_img(GError **error)
{
    return find("qemu-img", PACKAGE_QEMU_IMG, error);
}

char *programs_find_mkfs(GError **error)
{
    return find("mkfs.ext4", PACKAGE_E2FSPROGS, error);
}

/* A QEMU built into another prefix keeps its libraries and firmware there. */
static void allow_prefix(Confinement *confinement, const char *program)
{
    static const char *const folders[] = { "../../lib", "../../share/qemu", "../../share/seabios" };
    g_autofree char *real = realpath(program, NULL);
    for (size_t i = 0; real && i < G_N_ELEMENTS(folders); i++) {
        g_autofree char *path = g_canonicalize_filename(folders[i], real);
        confinement_allow_path(confinement, path, CONFINE_READ);
    }
}

void programs_allow_qemu(Confinement *confinement, const char *program)
{
    confinement_allow_program(confinement, program);
    allow_prefix(confinement, program);
    confinement_allow_path(confinement, "/dev/urandom", CONFINE_READ);
    confinement_allow_calls(confinement, "ftruncate fallocate preadv2 pwritev2 rt_sigtimedwait "
                                         "rt_sigpending membarrier memfd_create msync seccomp");
    static const int requests[] = { PR_SET_TIMERSLACK, PR_SET_NO_NEW_PRIVS, PR_MCE_KILL };
    for (size_t i = 0; i < G_N_ELEMENTS(requests); i++)
        confinement_allow_call_with(confinement, "prctl", 0, requests[i]);
}
