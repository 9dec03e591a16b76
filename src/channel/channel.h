/* channel.h - the host's end of the control channel to kosa8-guestd.
 *
 * Any thread may call these. Every wait on the guest is bounded, and nothing it says is trusted. */
#pragma once

#include "base/error.h"
#include "base/fd.h"

#define CHANNEL_SEED_SIZE 64

typedef struct Channel Channel;

/* Takes `fd`. Restarts the protocol from wherever a boot or a snapshot left the guest, and agrees
 * on a version. Fails at once if the other end of `fd` closes. */
Channel *channel_open(int fd, Deadline deadline, GError **error);
Channel *channel_ref(Channel *channel);
void channel_unref(Channel *channel);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Channel, channel_unref)

/* Ends every stream and call with `reason`, such as "the sandbox was rewound". */
void channel_close(Channel *channel, const char *reason);
/* Only for poll(), with no events: it hangs up once the channel has ended, for any reason. */
int channel_end_fd(const Channel *channel);
/* Whether any command, tool or forwarded connection is attached. */
bool channel_has_commands(Channel *channel);

typedef void ChannelLogSink(const char *target, const void *bytes, size_t size);
/* Hands the guest's log stream to `sink`, on the channel's own thread, until channel_close()
 * returns. Keeps a copy of `target`. Only the first call counts. */
void channel_follow_log(Channel *channel, ChannelLogSink *sink, const char *target);

/* Mounts the image and the data disk, and makes their overlay the root. */
MUST_USE bool channel_mount(Channel *channel, GError **error);
/* Mounts the live share at /workspace. */
MUST_USE bool channel_mount_share(Channel *channel, GError **error);

typedef struct {
    const char *hostname;
    const char *machine_id; /* 32 hex digits */
    uint8_t seed[CHANNEL_SEED_SIZE];
} ChannelIdentity;

/* After a restore: sets the clock, reseeds the kernel, sets the identity, resets connections to
 * the outside, and only then lets the workload run. It may be called again. */
MUST_USE bool channel_wake(Channel *channel, const ChannelIdentity *identity, GError **error);

/* Stops every user process, so that a snapshot resumes in our hands. */
MUST_USE bool channel_freeze(Channel *channel, GError **error);
/* Sets the clock and lets the workload run again. Does not wait for the guest. */
void channel_thaw(Channel *channel);
/* Writes every file system out, even while the workload is frozen. */
MUST_USE bool channel_sync(Channel *channel, GError **error);
/* Ends every user process, politely at first, and leaves the data disk clean. */
MUST_USE bool channel_shut_down(Channel *channel, GError **error);

/* Runs `true` as any command would be run, so that the next one finds its path warm. */
void channel_warm_up(Channel *channel);
/* Goes through a wake and a `true` in a restored guest whose workload stays frozen, so that an
 * emulator has translated them. A real channel_wake() must follow. */
void channel_rehearse(Channel *channel);
/* Runs one of guestd's built-in tools as root, to its end, discarding its output. */
MUST_USE bool channel_run_tool(Channel *channel, const char *const *argv, const void *input,
                               size_t input_size, Deadline deadline, int *ret_status,
                               GError **error);
