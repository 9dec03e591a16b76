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

typedef struct {
    unsigned machines;
    uint64_t size_each;
    uint64_t loaded; /* saved memory that is read in at once, for all of them together */
} MemoryNeed;

/* The decision alone. Fails with "memory.busy". */
MUST_USE bool admission_decide(const AdmissionLimits *limits, const MemoryUse *use, MemoryNeed need,
                               GError **error);

typedef struct Admission Admission;

/* Reads its limits from the environment. It lasts as long as the process; any thread may use it. */
Admission *admission_new(const char *home, GError **error);

/* The free space above the reserve; 0 if it cannot be told. */
uint64_t admission_disk_room(const Admission *admission);
MUST_USE bool admission_check_disk(const Admission *admission, uint64_t needed, GError **error);
/* The same, for code that has no engine. */
MUST_USE bool admission_check_folder(const char *folder, uint64_t needed, GError **error);
MUST_USE bool admission_check_memory(Admission *admission, MemoryNeed need, GError **error);

/* For a passing copy, which may dip into the reserve: suspending is how a user makes room. */
MUST_USE bool admission_check_copy(uint64_t size, GError **error);

/* One machine's life: enter, which waits its turn to start; started; leave. A machine that is
 * `replacing` another of its size is never refused. */
MUST_USE bool admission_enter(Admission *admission, MemoryNeed need, bool replacing,
                              GError **error);
void admission_started(Admission *admission);
void admission_leave(Admission *admission, uint64_t memory);
