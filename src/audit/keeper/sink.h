/* sink.h - a thread that sends the log to one place, at least once, through kosa8-forward. */
#pragma once

#include "audit/keeper/chore.h"
#include "audit/keeper/notary.h"
#include "audit/log.h"

/* The log, and what all its sinks share. */
typedef struct {
    AuditLog *log;
    char *folder;
    Notary *notary;
    _Atomic int64_t retention_ms;
    int64_t checkpoint_ms;
} Charge;

typedef struct Sink Sink;

/* Borrows both. */
Sink *sink_start(const Charge *charge, const json_t *settings, GError **error);
/* From now it has a few seconds to send what is left. sink_free() waits for that. */
void sink_wind_down(Sink *sink);
void sink_free(Sink *sink);

/* The last entry that the far end has confirmed. */
uint64_t sink_delivered(Sink *sink);
json_t *sink_describe(Sink *sink);
