#include "machine/command_line.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/fd.h"

/* The guest's own defences guard nothing, as its root is assumed hostile. The rest keeps an idle
 * guest from waking, and a busy one from dirtying pages that it does not use. */
static const char kernel_options[] =
    "console=ttyS0 quiet panic=-1 reboot=t pci=off no_timer_check cryptomgr.notests audit=0 "
    "mitigations=off init_on_alloc=0 page_alloc.shuffle=0 transparent_hugepage=never "
    "rcupdate.rcu_expedited=1 rcupdate.rcu_cpu_stall_suppress=1 nowatchdog tsc=reliable psi=0 "
    "sysctl.vm.compaction_proactiveness=0 sysctl.vm.stat_interval=120";

CommandLine *command_line_new(const Hypervisor *hypervisor, int console_fd, int errors_fd)
{
    static const char *const flags[] = { "-nodefaults", "-no-user-config", "-no-reboot" };
    CommandLine *line = g_new(CommandLine, 1);
    line->argv = g_ptr_array_new_null_terminated(0, g_free, TRUE);
    line->fds = g_array_new(FALSE, FALSE, sizeof(int));
    g_array_set_clear_func(line->fds, (GDestroyNotify)fd_close);
    command_line_pass(line, -1);
    command_line_pass(line, console_fd);
    command_line_pass(line, errors_fd);

    g_ptr_array_add(line->argv, g_strdup(hypervisor->qemu));
    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++)
        g_ptr_array_add(line->argv, g_strdup(flags[i]));
    command_line_add(line, "-display", "none");
    /* Our own filter had to allow the exec that started QEMU. This one takes that away. */
    command_line_add(line, "-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny");
    return line;
}

void command_line_free(CommandLine *line)
{
    if (!line)
        return;
    g_ptr_array_unref(line->argv);
    g_array_unref(line->fds);
    g_free(line);
}

void command_line_add(CommandLine *line, const char *option, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(line->argv, g_strdup(option));
    g_ptr_array_add(line->argv, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

int command_line_pass(CommandLine *line, int fd)
{
    int copy = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    g_array_append_val(line->fds, copy);
    return (int)line->fds->len - 1;
}

void command_line_add_fd(CommandLine *line, int set, int fd)
{
    command_line_add(line, "-add-fd", "fd=%d,set=%d", command_line_pass(line, fd), set);
}

static void add_core(CommandLine *line, const Hypervisor *hypervisor, const DeviceOptions *options,
                     bool booting)
{
    command_line_add(line, "-M",
                     "microvm,acpi=on,rtc=on,pit=off,pic=off,suppress-vmdesc=on,"
                     "dump-guest-core=off,mem-merge=off,memory-backend=ram");
    /* With a thread for each CPU, QEMU 7.2 can run stale code after the guest has changed it. */
    const char *emulator = hypervisor->major_version < 9 ? "tcg,thread=single" : "tcg,thread=multi";
    command_line_add(line, "-accel", "%s", hypervisor->kvm ? "kvm" : emulator);
    /* Emulation is slow at five-level paging, and at the bytewise copies that ERMS invites. */
    command_line_add(line, "-cpu", "%s",
                     hypervisor->kvm ? "host" : "max,la57=off,erms=off,fsrm=off");
    command_line_add(line, "-smp", "%d", options->shape.cpus);
    command_line_add(line, "-m", "%" PRIu64 "M", options->shape.memory >> 20);
    command_line_add(
        line, "-object",
        "memory-backend-file,id=ram,size=%" PRIu64 ",mem-path=/proc/self/fd/%d,share=%s",
        options->shape.memory, command_line_pass(line, options->ram_fd), booting ? "on" : "off");
    command_line_add(line, "-global", "virtio-mmio.force-legacy=off");
    command_line_add(line, "-chardev", "socket,id=monitor,fd=%d",
                     command_line_pass(line, options->monitor_fd));
    command_line_add(line, "-mon", "chardev=monitor,mode=control");
    command_line_add(line, "-chardev", "stdio,id=console,signal=off");
    command_line_add(line, "-serial", "chardev:console");
}

static void add_share(CommandLine *line, const char *folder)
{
    if (folder) {
        auto_fd fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        command_line_add(line, "-fsdev",
                         "local,id=share,security_model=none,multidevs=remap,path=/proc/self/fd/%d",
                         command_line_pass(line, fd));
    } else {
        command_line_add(line, "-fsdev", "synth,id=share");
    }
    command_line_add(line, "-device", "virtio-9p-device,fsdev=share,mount_tag=share");
}

void command_line_add_devices(CommandLine *line, const Hypervisor *hypervisor,
                              const DeviceOptions *options, bool booting)
{
    add_core(line, hypervisor, options, booting);
    command_line_add(line, "-device", "virtio-blk-device,drive=image,serial=image");
    /* Reporting a full host disk to the guest beats the default, which is to stop it silently. */
    command_line_add(line, "-device",
                     "virtio-blk-device,id=data,drive=%s,serial=data,werror=report",
                     options->data_node);
    command_line_add(line, "-netdev", "socket,id=net,fd=%d",
                     command_line_pass(line, options->frames_fd));
    command_line_add(line, "-device", "virtio-net-device,netdev=net,mac=52:54:00:6b:38:0f");
    command_line_add(line, "-chardev", "socket,id=control,fd=%d",
                     command_line_pass(line, options->control_fd));
    command_line_add(line, "-device", "virtio-serial-device,max_ports=2");
    command_line_add(line, "-device", "virtserialport,chardev=control,name=kosa8.control,nr=1");
    /* microvm cannot hot-plug, but this controller can: it is the room for more disks. */
    command_line_add(line, "-device", "virtio-scsi-device,id=scsi");
    add_share(line, options->share);
}

void command_line_add_kernel(CommandLine *line, const Hypervisor *hypervisor, const char *kernel,
                             const char *initramfs)
{

    command_line_add(line, "-kernel", "%s", kernel);
    command_line_add(line, "-initrd", "%s", initramfs);
    /* Emulation translates code again at each new address, so randomising triples an exec's cost.
     */
    g_autofree char *emulated =
        hypervisor->kvm ? NULL
                        : g_strdup_printf(" norandmaps tsc_early_khz=%u", hypervisor_tsc_khz());
    command_line_add(line, "-append", "%s%s", kernel_options, emulated ? emulated : "");
}

void command_line_add_incoming(CommandLine *line)
{

    command_line_add(line, "-global", "migration.send-configuration=off");
    command_line_add(line, "-incoming", "defer");
}
