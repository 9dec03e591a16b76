#include "machine/hypervisor.h"

#include <cpuid.h>
#include <sys/stat.h>
#include <time.h>
#include <x86intrin.h>

#include "base/child.h"
#include "crypto/digest.h"
#include "machine/programs.h"

/* The version of the device set in command_line.c. A saved machine needs exactly its own. */
#define DEVICES_VERSION "1"
#define VERSION_TIMEOUT_MS 30000
#define TSC_SAMPLE_US 100000
#define TSC_PAIRING_TRIES 16

static char *stamp_of(const char *path)
{
    struct stat status = { 0 };
    stat(path, &status);
    return g_strdup_printf("%ju %jd", (uintmax_t)status.st_ino, (intmax_t)status.st_ctime);
}

/* The brand, with a digest of the instruction sets, which firmware or a hypervisor can change. */
static char *describe_cpu(void)
{
    unsigned brand[13] = { 0 }, features[5] = { 0 }, unused;
    for (size_t i = 0; i < 3; i++)
        __get_cpuid(0x80000002 + i, &brand[4 * i], &brand[4 * i + 1], &brand[4 * i + 2],
                    &brand[4 * i + 3]);
    __get_cpuid(1, &features[0], &unused, &features[1], &features[2]);
    __get_cpuid_count(7, 0, &unused, &features[3], &features[4], &unused);
    g_autofree char *digest = digest_hex_of(features, sizeof features);
    g_autofree char *name = g_utf8_make_valid((const char *)brand, -1);
    return g_strdup_printf("%s (%.8s)", g_strstrip(name), digest);
}

static bool read_version(Hypervisor *hypervisor, GError **error)
{
    const char *argv[] = { hypervisor->qemu, "--version", NULL };
    g_autofree char *output = NULL;
    if (!child_run(&(ChildOptions){ .argv = argv }, deadline_in(VERSION_TIMEOUT_MS), &output,
                   error))
        return false;
    const char *label = strstr(output, "version ");
    const char *number = label ? label + strlen("version ") : "";
    hypervisor->version = g_strndup(number, strspn(number, "0123456789."));

    char *rest;
    hypervisor->major_version = (int)g_ascii_strtoull(hypervisor->version, &rest, 10);
    uint64_t minor = *rest ? g_ascii_strtoull(rest + 1, NULL, 10) : 0;
    if (hypervisor->major_version < 7 || (hypervisor->major_version == 7 && minor < 2))
        return fail(error, "host.incompatible",
                    "%s is not QEMU 7.2 or later\nInstall a newer QEMU, then run `kosa8 doctor`.",
                    hypervisor->qemu);
    return true;
}

Hypervisor *hypervisor_new(Depot *depot, bool kvm, GError **error)
{
    g_autoptr(Hypervisor) hypervisor = g_new0(Hypervisor, 1);
    hypervisor->depot = depot;
    hypervisor->kvm = kvm;
    hypervisor->qemu = programs_find_qemu(error);
    if (!hypervisor->qemu || !read_version(hypervisor, error))
        return NULL;
    hypervisor->stamp = stamp_of(hypervisor->qemu);
    hypervisor->cpu = describe_cpu();
    hypervisor->confinement = hypervisor_confine(hypervisor, NULL);
    return confinement_compile(hypervisor->confinement, error) ? g_steal_pointer(&hypervisor)
                                                               : NULL;
}

void hypervisor_free(Hypervisor *hypervisor)
{
    if (!hypervisor)
        return;
    confinement_free(hypervisor->confinement);
    g_free(hypervisor->qemu);
    g_free(hypervisor->stamp);
    g_free(hypervisor->version);
    g_free(hypervisor->cpu);
    g_free(hypervisor);
}

bool hypervisor_is_current(const Hypervisor *hypervisor)
{
    g_autofree char *stamp = stamp_of(hypervisor->qemu);
    return g_str_equal(stamp, hypervisor->stamp);
}

const char *hypervisor_accelerator(const Hypervisor *hypervisor)
{
    return hypervisor->kvm ? "kvm" : "tcg";
}

json_t *hypervisor_describe(const Hypervisor *hypervisor)
{
    return json_pack("{ss ss ss ss}", "qemu", hypervisor->version, "accelerator",
                     hypervisor_accelerator(hypervisor), "cpu", hypervisor->cpu, "devices",
                     DEVICES_VERSION);
}

bool hypervisor_can_restore(const Hypervisor *hypervisor, const Manifest *manifest, GError **error)
{
    g_autoptr(json_t) here = hypervisor_describe(hypervisor);
    const char *key;
    json_t *value;
    json_object_foreach (here, key, value) {
        if (!json_equal(value, json_object_get(manifest->host, key)))
            return fail(error, "snapshot.incompatible",
                        "this machine was saved with %s %s, and the host now has %s\nAdd "
                        "--disk-only to get its files back, without its running processes.",
                        key, json_get_string(manifest->host, key), json_string_value(value));
    }
    return true;
}

Confinement *hypervisor_confine(const Hypervisor *hypervisor, const char *share)
{
    Confinement *confinement = confinement_new();
    programs_allow_qemu(confinement, hypervisor->qemu);
    if (hypervisor->kvm) {
        confinement_allow_path(confinement, "/dev/kvm", CONFINE_WRITE);
        confinement_allow_ioctls(confinement, 0xae); /* KVMIO */
    }
    if (share) {
        confinement_allow_path(confinement, share, CONFINE_WRITE);
        confinement_allow_calls(confinement,
                                "mkdirat unlinkat renameat renameat2 linkat symlinkat readlinkat "
                                "utimensat umask sync_file_range");
        confinement_allow_mode_changes(confinement);
    }
    return confinement;
}

typedef struct {
    uint64_t ticks, nanoseconds;
} TscSample;

/* The closest of several pairings, since being preempted between the two reads would skew one. */
static TscSample sample_tsc(void)
{
    TscSample best = { 0 };
    uint64_t shortest = UINT64_MAX;
    for (int i = 0; i < TSC_PAIRING_TRIES; i++) {
        struct timespec now;
        uint64_t before = __rdtsc();
        clock_gettime(CLOCK_MONOTONIC, &now);
        uint64_t took = __rdtsc() - before;
        if (took < shortest) {
            shortest = took;
            best =
                (TscSample){ before + took / 2, now.tv_sec * UINT64_C(1000000000) + now.tv_nsec };
        }
    }
    return best;
}

unsigned hypervisor_tsc_khz(void)
{
    TscSample start = sample_tsc();
    g_usleep(TSC_SAMPLE_US);
    TscSample end = sample_tsc();
    return (unsigned)(1e6 * (double)(end.ticks - start.ticks) /
                      (double)(end.nanoseconds - start.nanoseconds));
}
