/* doctor.c - checks the host, and says how to mend what is missing. */
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/child.h"
#include "base/distribution.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "image/job.h"
#include "machine/programs.h"

#define OLDEST_QEMU 702 /* major * 100 + minor */
#define NEWEST_TESTED_QEMU_MAJOR 10
#define VERSION_TIMEOUT_MS 10000
#define LEAST_FREE_SPACE ((uint64_t)1 << 30)
#define AMPLE_FREE_SPACE ((uint64_t)5 << 30)

typedef enum {
    HEALTH_OK,
    HEALTH_WARNING,
    HEALTH_FAILED,
} Health;

static const char *const health_names[] = { "ok", "warning", "failed" };

G_GNUC_PRINTF(5, 6)
static void add_check(json_t *checks, const char *name, Health health, const char *fix,
                      const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *detail = text_escape(text, -1);
    json_array_append_new(checks, json_pack("{s:s, s:s, s:s, s:s?}", "name", name, "status",
                                            health_names[health], "detail", detail, "fix",
                                            health == HEALTH_OK ? NULL : fix));
}

static void add_failure(json_t *checks, const char *name, const GError *error)
{
    g_autofree char *cause = error_cause(error);
    add_check(checks, name, HEALTH_FAILED, error_fix(error), "%s", cause);
}

static void check_qemu(json_t *checks)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *path = programs_find_qemu(&error);
    if (!path) {
        add_failure(checks, "qemu", error);
        return;
    }
    g_autofree char *advice = distribution_install_advice(PACKAGE_QEMU);
    g_autofree char *install = g_strconcat("QEMU 7.2 or later is needed. ", advice, NULL);
    const char *argv[] = { path, "--version", NULL };
    g_autofree char *output = NULL;
    const char *version = NULL;
    if (child_run(&(ChildOptions){ .argv = argv }, deadline_in(VERSION_TIMEOUT_MS), &output, NULL))
        version = strstr(output, "version ");
    char *end = NULL;
    uint64_t major = version ? g_ascii_strtoull(version + strlen("version "), &end, 10) : 0;
    if (!end || *end != '.') {
        add_check(checks, "qemu", HEALTH_FAILED, install, "%s does not tell its version", path);
        return;
    }
    uint64_t minor = g_ascii_strtoull(end + 1, NULL, 10);
    bool too_old = major * 100 + minor < OLDEST_QEMU;
    Health health = major > NEWEST_TESTED_QEMU_MAJOR ? HEALTH_WARNING : HEALTH_OK;
    add_check(checks, "qemu", too_old ? HEALTH_FAILED : health,
              too_old ? install : "It is untested; KOSA8_QEMU can name one from 7.2 to 10.",
              "%s, version %u.%u", path, (unsigned)major, (unsigned)minor);
}

static void check_tool(json_t *checks, const char *name, char *(*find)(GError **error))
{
    g_autoptr(GError) error = NULL;
    g_autofree char *path = find(&error);
    if (path)
        add_check(checks, name, HEALTH_OK, NULL, "%s", path);
    else
        add_failure(checks, name, error);
}

static void check_optional(json_t *checks, const char *name, HostPackage package, const char *loss)
{
    g_autofree char *path = g_find_program_in_path(name);
    g_autofree char *fix = distribution_install_advice(package);
    if (path)
        add_check(checks, name, HEALTH_OK, NULL, "%s", path);
    else
        add_check(checks, name, HEALTH_WARNING, fix, "%s is not installed, so %s", name, loss);
}

static void check_files(json_t *checks, const char *check, char *(*locate)(const char *name),
                        const char *const *names)
{
    g_autofree char *first = locate(names[0]);
    g_autofree char *folder = g_path_get_dirname(first);
    g_autoptr(GString) missing = g_string_new(NULL);
    for (; *names; names++) {
        g_autofree char *path = locate(*names);
        if (access(path, R_OK) < 0)
            g_string_append_printf(missing, "%s%s", missing->len ? ", " : " lacks ", *names);
    }
    add_check(checks, check, missing->len ? HEALTH_FAILED : HEALTH_OK,
              distribution_is_debian()
                  ? "Build them: run `make` in kosa8's source folder."
                  : "Install kosa8's bundle, which `make bundle` builds on Debian.",
              "%s%s", folder, missing->str);
}

static void check_confinement(json_t *checks)
{
    int landlock = confine_landlock_version();
    if (landlock > 0)
        add_check(checks, "landlock", HEALTH_OK, NULL, "version %d", landlock);
    else
        add_check(checks, "landlock", HEALTH_FAILED,
                  "Use Linux 5.13 or later, with landlock in the lsm= boot option.",
                  "this kernel cannot confine QEMU's access to files");

    uint32_t action = SECCOMP_RET_ERRNO;
    bool filters = syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action) == 0;
    add_check(checks, "seccomp", filters ? HEALTH_OK : HEALTH_FAILED,
              "Use a kernel built with CONFIG_SECCOMP_FILTER.", "filters are %savailable",
              filters ? "" : "not ");
}

/* By the helper that needs them, since AppArmor grants them to each program by its path. */
static void check_namespaces(json_t *checks)
{
    g_autoptr(GError) error = NULL;
    Work work = { 0 };
    JobOptions options = { json_pack("{ss s[]}", "job", "share", "binds") };
    g_autoptr(Job) job = job_start(&work, &options, &error);
    g_autoptr(json_t) result = job ? job_finish(job, &error) : NULL;
    if (result) {
        add_check(checks, "namespaces", HEALTH_OK, NULL, "bind mounts can work");
        return;
    }
    g_autofree char *cause = error_cause(error);
    add_check(checks, "namespaces", HEALTH_WARNING, error_fix(error), "%s", cause);
}

static void check_kvm(json_t *checks)
{
    auto_fd kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    if (kvm >= 0)
        add_check(checks, "kvm", HEALTH_OK, NULL, "/dev/kvm opens");
    else
        add_check(checks, "kvm", HEALTH_WARNING,
                  errno == EACCES
                      ? "Join its group (sudo usermod -aG kvm $USER), and log in again."
                      : "Turn on virtualisation in the firmware, or nesting on the host.",
                  "/dev/kvm: %s", g_strerror(errno));
}

static void check_space(json_t *checks)
{
    g_autofree char *folder = paths_home();
    struct statvfs space = { 0 };
    while (statvfs(folder, &space) < 0 && !g_str_equal(folder, "/")) {
        char *parent = g_path_get_dirname(folder);
        g_free(folder);
        folder = parent;
    }
    uint64_t available = (uint64_t)space.f_bavail * space.f_frsize;
    Health health = available < AMPLE_FREE_SPACE ? HEALTH_WARNING : HEALTH_OK;
    g_autofree char *size = text_format_size(available);
    add_check(checks, "disk", available < LEAST_FREE_SPACE ? HEALTH_FAILED : health,
              "Run `kosa8 system prune`, or set KOSA8_HOME to a folder on a larger disk.",
              "%s free in %s", size, folder);
}

static void check_daemon(json_t *checks)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) status = client_call("GET", "/v1/status", NULL, &error);
    if (!status) {
        add_failure(checks, "daemon", error);
        return;
    }
    const char *version = json_get_string(status, "version");
    add_check(checks, "daemon", g_strcmp0(version, KOSA8_VERSION) == 0 ? HEALTH_OK : HEALTH_FAILED,
              "This is kosa8 " KOSA8_VERSION ": run `kosa8 daemon stop` to change over.",
              "version %s, process %d", version ? version : "?",
              (int)json_get_integer(status, "pid", 0));

    const char *accelerator = json_get_string(status, "accelerator");
    if (!accelerator || g_str_equal(accelerator, "kvm"))
        add_check(checks, "accelerator", HEALTH_OK, NULL, "%s",
                  accelerator ? accelerator
                              : "a trial boot will choose it, with the first sandbox");
    else
        add_check(checks, "accelerator", HEALTH_WARNING,
                  "Use a host where KVM can boot a guest, with KOSA8_ACCEL unset.",
                  "%s: emulation is slow, and not a security boundary that QEMU supports",
                  accelerator);
}

static json_t *run_checks(void)
{
    static const char *const programs[] = { "kosa8d",      "kosa8-net",    "kosa8-broker",
                                            "kosa8-image", "kosa8-switch", "kosa8-tls",
                                            NULL };
    static const char *const assets[] = { "vmlinux", "initramfs.cpio", "images/base.squashfs",
                                          "images/busybox.squashfs", NULL };
    json_t *checks = json_array();
    check_qemu(checks);
    check_tool(checks, "qemu-img", programs_find_qemu_img);
    check_tool(checks, "mkfs.ext4", programs_find_mkfs);
    check_optional(checks, "git", PACKAGE_GIT, "a repository cannot be a workspace");
    check_optional(checks, "tar2sqfs", PACKAGE_SQUASHFS_TOOLS, "no image can be pulled or built");
    check_optional(checks, "sqfs2tar", PACKAGE_SQUASHFS_TOOLS, "`sandbox pull` cannot work");
    check_files(checks, "programs", paths_program, programs);
    check_files(checks, "assets", paths_asset, assets);
    check_confinement(checks);
    check_namespaces(checks);
    check_space(checks);
    check_daemon(checks);
    check_kvm(checks);
    return checks;
}

static bool run_doctor(Invocation *call, GError **error)
{
    if (!command_parse(call, NULL, 0, 0, error))
        return false;
    g_autoptr(json_t) checks = run_checks();
    for (size_t i = 0; i < json_array_size(checks); i++) {
        const json_t *check = json_array_get(checks, i);
        const char *status = json_get_string(check, "status");
        call->exit_status |= g_str_equal(status, health_names[HEALTH_FAILED]);
        if (call->json)
            continue;
        print_line("%-8s %-12s %s", status, json_get_string(check, "name"),
                   json_get_string(check, "detail"));
        if (json_get_string(check, "fix"))
            print_line("%21s %s", "", json_get_string(check, "fix"));
    }
    g_autoptr(json_t) result = json_pack("{s:b, s:O}", "ok", !call->exit_status, "checks", checks);
    if (call->json)
        print_json(result);
    return true;
}

const Command doctor_command = {
    .name = "doctor",
    .summary = "Check this host, and say how to mend what is missing",
    .usage = "[OPTIONS]",
    .example = "kosa8 doctor",
    .run = run_doctor,
    .reports = true,
};
