#include "sandbox/core/instance.h"

#include <openssl/crypto.h>

#include "crypto/random.h"

Instance *instance_start(Admission *admission, RestoreOptions *options, bool replacing,
                         GError **error)
{
    uint64_t memory = options->saved->shape.memory;
    uint64_t loaded =
        ram_cache_missing(options->hypervisor->depot->ram, options->saved->memory, memory);
    if (!admission_enter(admission, (MemoryNeed){ 1, memory, loaded }, replacing, error))
        return NULL;
    Instance *instance = g_new(Instance, 1);
    *instance = (Instance){ admission, memory, .share_fd = -1 };

    auto_fd frames = -1;
    instance->link = network_link_start(&frames, error);
    options->frames_fd = frames;
    instance->machine = instance->link ? machine_restore(options, error) : NULL;
    admission_started(admission);
    if (!instance->machine)
        g_clear_pointer(&instance, instance_free);
    return instance;
}

void instance_free(Instance *instance)
{
    if (!instance)
        return;
    /* The helpers go first, or they would end by themselves and be reported as lost. */
    g_clear_pointer(&instance->link, network_link_free);
    machine_free(instance->machine);
    fd_close(&instance->share_fd);
    admission_leave(instance->admission, instance->memory);
    g_free(instance);
}

void instance_destroy(Instance *instance)
{
    g_autoptr(Disk) disk = instance ? disk_ref(machine_disk(instance->machine)) : NULL;
    instance_free(instance);
    disk_remove(disk);
}

bool instance_wake(Instance *instance, const char *hostname, const char *machine_id, GError **error)
{
    ChannelIdentity identity = { .hostname = hostname, .machine_id = machine_id };
    random_fill(identity.seed, sizeof identity.seed);
    bool awake = channel_wake(machine_channel(instance->machine), &identity, error);
    OPENSSL_cleanse(identity.seed, sizeof identity.seed);
    return awake;
}

bool instance_has_ended(const Instance *instance)
{
    return fd_wait(channel_end_fd(machine_channel(instance->machine)), 0, deadline_in(0));
}
