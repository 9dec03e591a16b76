/* opening.h - collects a guest's first bytes until it is clear which protocol they begin. */
#pragma once

#include "broker/sniff.h"
#include "broker/stream.h"

/* After this much silence, the guest may be waiting for the server to speak. */
#define OPENING_QUIET_MS 300

typedef struct {
    uint8_t bytes[SNIFF_MAX_SIZE];
    size_t size;
    size_t forwarded; /* how many the upstream already has */
    SniffKind kind;
    char name[EGRESS_NAME_SIZE];
} Opening;

typedef enum {
    OPENING_DECIDED,
    OPENING_QUIET, /* only while the kind is SNIFF_UNDECIDED */
    OPENING_OTHER_READY,
} OpeningStep;

/* Reads until it has decided, `other` (or -1) is readable or, unless `patient`, all is quiet. */
OpeningStep opening_read(Opening *opening, Stream *guest, int other, bool patient);
/* The bytes that the upstream does not have. */
Reader opening_unsent(const Opening *opening);
