/* output.h - what a sandbox's main and detached commands print, kept in its folder on the host. */
#pragma once

#include "sandbox/sandbox.h"

/* Keeps the guest's log stream in `folder` until channel_close() returns. Call it once for each
 * channel that serves a sandbox. It starts no thread and does not wait for the guest. */
void output_follow(Channel *channel, const char *folder);

typedef struct OutputReader OutputReader;

/* {follow?, tail?}: the body of GET logs, which is raw bytes. The sandbox need not be running. */
OutputReader *output_open(Sandbox *sandbox, const json_t *args, GError **error);
void output_reader_free(OutputReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OutputReader, output_reader_free)

/* At least one byte, 0 at the end, or -1. With "follow" it waits for more, and the end comes when
 * the sandbox stops or the socket `client` hangs up. */
MUST_USE ssize_t output_read(OutputReader *reader, void *bytes, size_t capacity, int client,
                             GError **error);
