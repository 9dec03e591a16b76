#include "base/distribution.h"

#include <glib.h>

static const struct {
    const char *debian, *fedora, *program;
} packages[] = {
    [PACKAGE_QEMU] = { "qemu-system-x86", "qemu-system-x86-core", "qemu-system-x86_64" },
    [PACKAGE_QEMU_IMG] = { "qemu-utils", "qemu-img", "qemu-img" },
    [PACKAGE_E2FSPROGS] = { "e2fsprogs", "e2fsprogs", "mkfs.ext4" },
    [PACKAGE_GIT] = { "git", "git-core", "git" },
    [PACKAGE_SQUASHFS_TOOLS] = { "squashfs-tools-ng", "squashfs-tools-ng", "tar2sqfs" },
};

/* Whether a field of os-release(5) has this word. */
static bool release_has(const char *field, const char *word)
{
    g_autofree char *value = g_get_os_info(field);
    g_auto(GStrv) words = g_strsplit_set(value ? value : "", " \t\r", -1);
    return g_strv_contains((const char *const *)words, word);
}

bool distribution_is_debian(void)
{
    return release_has("ID", "debian");
}

char *distribution_install_advice(HostPackage package)
{
    if (distribution_is_debian() || release_has("ID_LIKE", "debian") ||
        release_has("ID_LIKE", "ubuntu"))
        return g_strdup_printf("Run `sudo apt-get install %s`.", packages[package].debian);
    /* Not its relatives: RHEL packs QEMU under other names. */
    if (release_has("ID", "fedora"))
        return g_strdup_printf("Run `sudo dnf install %s`.", packages[package].fedora);
    return g_strdup_printf("Find the package that has %s (%s on Debian), and install it.",
                           packages[package].program, packages[package].debian);
}
