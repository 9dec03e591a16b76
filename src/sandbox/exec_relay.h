/* exec_relay.h - joins a command's stream to a client's socket. */
#pragma once

#include "base/json.h"
#include "channel/stream.h"

/* How long the guest has to say that a detached command has started. */
#define RELAY_DETACH_TIMEOUT_MS 60000

typedef struct {
    ChannelStream *stream;
    Deadline deadline; /* when to kill the command */
    bool detach;
    const char *log_folder; /* or NULL */
} RelayOptions;

/* As exec_relay(). */
json_t *exec_relay_stream(const RelayOptions *options, int client);
