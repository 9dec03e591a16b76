/* attach.h - a client of a main process, which speaks kosa8-stream/1. */
#pragma once

#include "sandbox/sandbox.h"

typedef struct Attachment Attachment;

/* `kind` is "attach" {stdin?, close_stdin?}, "wait" {until?} or "log" {follow?, tail?}. It misses
 * nothing that happens after this returns. */
Attachment *attachment_new(Sandbox *sandbox, const char *kind, const json_t *args, GError **error);
void attachment_free(Attachment *attachment);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Attachment, attachment_free)

/* Serves the socket until the exit frame is sent, or the client goes. */
void attachment_serve(Attachment *attachment, int client);
