#include "guest/identity.h"

#include <fcntl.h>
#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "channel/wire/addresses.h"
#include "channel/wire/request.h"
#include "guest/problem.h"
#include "guest/system.h"

#define FOLDER "/run/kosa8"
#define OWN_ENTRY "127.0.1.1\t"

enum {
    HOSTS,
    HOSTNAME,
    MACHINE_ID,
    RESOLVER,
    FILE_COUNT,
};

static const struct {
    const char *source, *target, *text;
} files[FILE_COUNT] = {
    [HOSTS] = { FOLDER "/hosts", "/etc/hosts",
                "127.0.0.1\tlocalhost\n"
                "::1\tlocalhost ip6-localhost ip6-loopback\n" ADDRESS_HOST_TEXT
                "\t" ADDRESS_HOST_NAME "\n" ADDRESS_BROKER_TEXT "\t" ADDRESS_BROKER_NAME "\n" },
    [HOSTNAME] = { FOLDER "/hostname", "/etc/hostname", "" },
    [MACHINE_ID] = { FOLDER "/machine-id", "/etc/machine-id", "" },
    [RESOLVER] = { FOLDER "/resolv.conf", "/etc/resolv.conf", "nameserver " ADDRESS_DNS_TEXT "\n" },
};

static int file_fds[FILE_COUNT], random_fd;

bool identity_prepare(void)
{
    random_fd = open("/dev/urandom", O_RDWR | O_CLOEXEC);
    if (random_fd < 0)
        return problem_errno("opening /dev/urandom");
    if (!system_make_folder(FOLDER, 0755))
        return false;
    for (size_t i = 0; i < FILE_COUNT; i++) {
        file_fds[i] = open(files[i].source, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
        if (!system_rewrite(file_fds[i], reader_of(files[i].text, strlen(files[i].text))))
            return false;
    }
    return true;
}

bool identity_bind_files(void)
{
    if (!system_make_folder("/etc", 0755))
        return false;
    for (size_t i = 0; i < FILE_COUNT; i++) {
        const char *target = files[i].target;
        struct stat status;
        if (lstat(target, &status) < 0 || !S_ISREG(status.st_mode)) {
            unlink(target);
            mknod(target, S_IFREG | 0644, 0);
        }
        /* A full disk or a folder in the way must not keep the user from their files. */
        if (mount(files[i].source, target, NULL, MS_BIND, NULL) < 0) {
            problem_errno("binding %s", target);
            problem_report();
        }
    }
    return true;
}

bool identity_set_clock(uint64_t microseconds)
{
    struct timespec now = { (time_t)(microseconds / 1000000),
                            (long)(microseconds % 1000000) * 1000 };
    return clock_settime(CLOCK_REALTIME, &now) == 0 || problem_errno("setting the clock");
}

bool identity_reseed(Reader seed)
{
    struct {
        int bits, size;
        uint8_t bytes[WIRE_SEED_SIZE];
    } entropy = { WIRE_SEED_SIZE * 8, WIRE_SEED_SIZE };
    if (!reader_copy(&seed, entropy.bytes, sizeof entropy.bytes))
        return problem("the seed is too short");
    bool ok =
        ioctl(random_fd, RNDADDENTROPY, &entropy) == 0 && ioctl(random_fd, RNDRESEEDCRNG) == 0;
    explicit_bzero(&entropy, sizeof entropy);
    return ok || problem_errno("reseeding the kernel");
}

/* Puts `prefix` and `value` on the last line, after those of `kept` that have another prefix. */
static bool write_line(int file, Reader kept, const char *prefix, const char *value)
{
    ByteQueue text = { 0 };
    Reader line;
    while (reader_until(&kept, '\n', &line))
        if (!reader_literal(&line, prefix))
            byte_queue_add(&text, line.at, line.left + 1);
    byte_queue_add(&text, prefix, strlen(prefix));
    byte_queue_add(&text, value, strlen(value));
    byte_queue_add(&text, "\n", 1);
    bool ok = system_rewrite(file_fds[file], byte_queue_view(&text));
    byte_queue_clear(&text);
    return ok;
}

bool identity_set_names(const char *hostname, const char *machine_id)
{
    if (sethostname(hostname, strlen(hostname)) < 0)
        return problem_errno("setting the host name");

    /* A list of hosts too long to read is the user's own, and stays as it is. */
    ByteQueue hosts = { 0 };
    bool readable = system_read_fd(file_fds[HOSTS], &hosts);
    byte_queue_add(&hosts, "\n", hosts.size && byte_queue_view(&hosts).at[hosts.size - 1] != '\n');
    bool ok = (!readable || write_line(HOSTS, byte_queue_view(&hosts), OWN_ENTRY, hostname)) &&
              write_line(HOSTNAME, (Reader){ 0 }, "", hostname) &&
              write_line(MACHINE_ID, (Reader){ 0 }, "", machine_id);
    byte_queue_clear(&hosts);
    return ok;
}
