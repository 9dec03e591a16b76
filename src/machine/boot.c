#include "machine/boot.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/paths.h"
#include "crypto/digest.h"
#include "machine/pages.h"
#include "machine/qemu.h"

#define BOOT_TIMEOUT_MS 300000
/* KVM boots in about a second. One that takes longer than emulation would is of no use. */
#define TRIAL_TIMEOUT_MS 10000
/* A busy host can fail the trial too, and that must not cost the security boundary for good. */
#define FAILED_TRIAL_LIFETIME_US G_TIME_SPAN_DAY
#define SCAN_BLOCK_SIZE (256 << 10)
#define KERNEL_ASSET "vmlinux"
#define INITRAMFS_ASSET "initramfs.cpio"

typedef struct {
    int ram_fd;
    int frames[2];
    Disk *disk;
    Qemu *qemu;
} Boot;

#define BOOT_INIT                                                                                  \
    {                                                                                              \
        .ram_fd = -1, .frames = { -1, -1 }                                                         \
    }

static void boot_clear(Boot *boot)
{
    qemu_free(boot->qemu);
    disk_remove(boot->disk);
    disk_unref(boot->disk);
    fd_close(&boot->ram_fd);
    fd_close(&boot->frames[0]);
    fd_close(&boot->frames[1]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Boot, boot_clear)

static bool boot_run(Boot *boot, const Hypervisor *hypervisor, const Shape *shape, int timeout_ms,
                     GError **error)
{
    boot->ram_fd = memfd_create("kosa8-boot", MFD_CLOEXEC);
    if (boot->ram_fd < 0 || ftruncate(boot->ram_fd, (off_t)shape->memory) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, boot->frames) < 0)
        return fail_errno(error, "cannot prepare a machine");
    g_autofree char *kernel = paths_asset(KERNEL_ASSET);
    g_autofree char *initramfs = paths_asset(INITRAMFS_ASSET);
    boot->disk = disk_new(hypervisor->depot, NULL);
    QemuOptions options = { .hypervisor = hypervisor,
                            .shape = *shape,
                            .ram_fd = boot->ram_fd,
                            .frames_fd = boot->frames[1],
                            .disk = boot->disk,
                            .kernel = kernel,
                            .initramfs = initramfs };
    boot->qemu = qemu_start(&options, error);
    return boot->qemu && qemu_connect(boot->qemu, deadline_in(timeout_ms), error);
}

static Layer *store_memory(LayerStore *store, int ram_fd, uint64_t size, GError **error)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(ram_fd, FALSE, error);
    if (!file)
        return NULL;
    const uint8_t *ram = (const uint8_t *)g_mapped_file_get_contents(file);

    g_autoptr(PageTable) pages = page_table_new(size);
    /* Touching a hole through the mapping would fill it, and reading does not. SEEK_DATA would be
     * quicker, but one page taken for a hole would damage every sandbox. */
    g_autofree uint8_t *block = g_malloc(SCAN_BLOCK_SIZE);
    for (size_t start = 0; start < size; start += SCAN_BLOCK_SIZE) {
        if (pread(ram_fd, block, SCAN_BLOCK_SIZE, (off_t)start) != SCAN_BLOCK_SIZE)
            return fail_errno_null(error, "cannot read the machine's memory");
        for (size_t at = 0; at < SCAN_BLOCK_SIZE; at += PAGE_BYTES)
            if (memcmp(block + at, page_of_zeros, PAGE_BYTES) != 0)
                pages->bytes[(start + at) / PAGE_BYTES] = ram + start + at;
    }
    return page_table_to_layer(pages, store, error);
}

Manifest *boot_and_save(const Hypervisor *hypervisor, const Shape *shape, GError **error)
{
    g_auto(Boot) boot = BOOT_INIT;
    if (!boot_run(&boot, hypervisor, shape, BOOT_TIMEOUT_MS, error) ||
        !qmp_run(boot.qemu->qmp, "stop", NULL, error))
        return NULL;
    g_autoptr(GBytes) state = qemu_save_state(boot.qemu, error);
    if (!state)
        return NULL;
    g_clear_pointer(&boot.qemu, qemu_free);

    LayerStore *store = hypervisor->depot->layers;
    g_autoptr(Layer) memory = store_memory(store, boot.ram_fd, shape->memory, error);
    if (!memory)
        return NULL;
    g_autoptr(Manifest) manifest = manifest_new();
    manifest->shape = *shape;
    manifest->host = hypervisor_describe(hypervisor);
    manifest->disk = chain_new();
    manifest->memory = chain_with(manifest->disk, memory);
    manifest->state =
        layer_from_bytes(store, g_bytes_get_data(state, NULL), g_bytes_get_size(state), error);
    return manifest->state ? g_steal_pointer(&manifest) : NULL;
}

char *boot_fingerprint(const Hypervisor *hypervisor, GError **error)
{
    static const char *const assets[] = { KERNEL_ASSET, INITRAMFS_ASSET };
    g_autoptr(json_t) facts = hypervisor_describe(hypervisor);
    json_object_set_new(facts, "kosa8", json_string(KOSA8_VERSION));
    for (size_t i = 0; i < G_N_ELEMENTS(assets); i++) {
        g_autofree char *path = paths_asset(assets[i]);
        g_autofree char *digest = depot_asset_digest(hypervisor->depot, path, error);
        if (!digest)
            return NULL;
        json_object_set_new(facts, assets[i], json_string(digest));
    }
    g_autofree char *text = json_canonical(facts);
    return digest_hex_of(text, strlen(text));
}

/* /dev/kvm can open and still never boot a kernel, so only a boot tells. */
static bool kvm_boots(const Hypervisor *hypervisor)
{
    struct utsname host = { 0 };
    uname(&host);
    g_autofree char *setting =
        g_strjoin(" ", host.release, hypervisor->version, hypervisor->cpu, NULL);
    Store *store = hypervisor->depot->store;
    g_autoptr(json_t) known = store_peek(store, "setting", "kvm-trial");
    bool recent = g_get_real_time() - json_get_integer(known, "time", 0) < FAILED_TRIAL_LIFETIME_US;
    if (g_strcmp0(json_get_string(known, "host"), setting) == 0 &&
        (recent || json_get_bool(known, "boots")))
        return json_get_bool(known, "boots");

    g_auto(Boot) boot = BOOT_INIT;
    g_autoptr(GError) error = NULL;
    Shape small = { 2, SHAPE_MIN_MEMORY, SHAPE_MIN_DISK };
    bool boots = boot_run(&boot, hypervisor, &small, TRIAL_TIMEOUT_MS, &error);
    g_autofree char *cause = boots ? NULL : error_cause(error);
    if (cause)
        g_message("KVM failed its trial boot: %s", cause);
    /* A full disk or the like says nothing about KVM, so it is not remembered. */
    g_autoptr(json_t) verdict = json_pack("{ss sb sI}", "host", setting, "boots", boots, "time",
                                          (json_int_t)g_get_real_time());
    if ((boots || error_is(error, "machine.failed")) &&
        !store_put(store, "setting", "kvm-trial", verdict, NULL))
        g_message("cannot remember the outcome of the KVM trial");
    return boots;
}

Hypervisor *boot_choose_hypervisor(Depot *depot, GError **error)
{
    const char *chosen = g_getenv("KOSA8_ACCEL");
    bool usable = access("/dev/kvm", R_OK | W_OK) == 0;
    if (chosen && *chosen && !g_str_equal(chosen, "auto")) {
        bool kvm = g_str_equal(chosen, "kvm");
        if (!kvm && !g_str_equal(chosen, "tcg"))
            return fail_null(error, "setting.invalid",
                             "KOSA8_ACCEL cannot be '%s'\nSet it to kvm, tcg or auto, then run "
                             "`kosa8 daemon stop`.",
                             chosen);
        if (kvm && !usable)
            return fail_errno_null(error, "KOSA8_ACCEL is kvm, but /dev/kvm does not open\nRun "
                                          "`kosa8 doctor`.");
        return hypervisor_new(depot, kvm, error);
    }
    if (usable) {
        g_autoptr(Hypervisor) candidate = hypervisor_new(depot, true, error);
        g_autofree char *assets = candidate ? boot_fingerprint(candidate, error) : NULL;
        if (!assets)
            return NULL;
        if (kvm_boots(candidate))
            return g_steal_pointer(&candidate);
    }
    return hypervisor_new(depot, false, error);
}
