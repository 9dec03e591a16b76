/* admission.h - refuses a new machine, in a way worth retrying, before the host would suffer. */
#pragma once

#include "base/error.h"

typedef struct {
    uint64_t memory_reserve, disk_reserve;
    uint64_t overcommit; /* how many times the host's memory may be promised to machines */
} AdmissionLimits;

typedef struct {
    uint64_t total, available; /* the host's memory, measured */
    uint64_t promised;         /* the sizes of the running machines, added up */
    unsigned starting;         /* machines that have yet to show in `available` */
} MemoryUse;

/* The decision alone. Fails with "memory.busy". */
MUST_USE bool admission_decide(const AdmissionLimits *limits, const MemoryUse *use, unsigned count,
                               uint64_t memory_each, GError **error);

typedef struct Admission Admission;

/* Reads its limits from the environment. It lasts as long as the process; any thread may use it. */
Admission *admission_new(const char *home, GError **error);

MUST_USE bool admission_check_disk(const Admission *admission, uint64_t needed, GError **error);
MUST_USE bool admission_check_memory(Admission *admission, unsigned count, uint64_t memory_each,
                                     GError **error);

/* One machine's life: enter, which waits its turn to start; started; leave. A machine that is
 * `replacing` another is never refused. */
MUST_USE bool admission_enter(Admission *admission, uint64_t memory, bool replacing,
                              GError **error);
void admission_started(Admission *admission);
void admission_leave(Admission *admission, uint64_t memory);
